// PTX text to a Module. It relies on LLVM's layout: a statement never spans lines.

#include <algorithm>
#include <deque>
#include <set>
#include <sstream>

#include "cuda/device/decoder.h"

namespace spillway::test::ptx {
namespace {

/** Never destroyed, since Halide calls the driver during exit. */
std::deque<std::string> &sites() {
    static auto *described = new std::deque<std::string>;
    return *described;
}

std::vector<std::string> split(const std::string &text, const char *separators) {
    std::vector<std::string> words;
    for (size_t at = text.find_first_not_of(separators); at != std::string::npos;) {
        const size_t end = text.find_first_of(separators, at);
        words.push_back(text.substr(at, end - at));
        at = text.find_first_not_of(separators, end);
    }
    return words;
}

bool has(const std::vector<std::string> &words, const char *word) {
    return std::count(words.begin(), words.end(), word) != 0;
}

uint64_t number(const std::string &word) {
    const bool is_float = word.size() > 2 && word[0] == '0' && (word[1] == 'f' || word[1] == 'd');
    return is_float ? std::stoull(word.substr(2), nullptr, 16) : std::stoull(word, nullptr, 0);
}

class Parser {
public:
    Module parse(const std::string &source) {
        std::istringstream lines(source);
        for (std::string text; std::getline(lines, text);) {
            line++;
            for (const std::string &statement : split(text.substr(0, text.find("//")), ";")) {
                read_statement(statement);
            }
        }
        finish_kernel();
        return std::move(module);
    }

private:
    void read_statement(const std::string &statement) {
        const std::vector<std::string> words = split(statement, " \t,(){}[]<>|=+");
        if (words.empty()) {
            return;
        }
        if (has(words, ".entry") || has(words, ".func")) {
            finish_kernel();
            kernel.name = has(words, ".entry") ? words.back() : "";
        } else if (words.front().back() == ':') {
            labels[words.front().substr(0, words.front().size() - 1)] = kernel.instructions.size();
        } else if (words.front().front() == '.') {
            read_declaration(words);
        } else if (!kernel.name.empty()) {
            read_instruction(statement);
        }
    }

    void read_declaration(const std::vector<std::string> &words) {
        const auto aligned = std::find(words.begin(), words.end(), ".align");
        if (words.front() == ".reg") {
            declared.insert(words.begin() + 2, words.end());
        } else if (words.front() == ".param" && !kernel.name.empty()) {
            kernel.parameters.push_back({kernel.registers, element_bytes(words.at(1))});
            registers[words.back()] = kernel.registers++;
        } else if (words.front() == ".maxntid") {
            kernel.max_threads = static_cast<int64_t>(number(words.at(1)) * number(words.at(2)) * number(words.at(3)));
        } else if (words.front() == ".maxnreg") {
            kernel.max_registers = static_cast<int>(number(words.at(1)));
        } else if (words.front() == ".extern" && has(words, ".shared")) {
            module.shared_start = addresses[words.back()] = reserved_shared;
            shared_array = words.back();
        } else if (words.front() == ".local" && aligned != words.end()) {  // .local .align 4 .b8 depot[56]
            kernel.local_alignment = number(aligned[1]);
            kernel.local_bytes = number(words.back());
            addresses[aligned[3]] = 0;
        } else if ((has(words, ".global") || has(words, ".const")) && words.end() - aligned > 4 &&
                   aligned[2] == ".b8") {
            const size_t start = (module.tables.size() + 15) / 16 * 16;
            addresses[aligned[3]] = (Tables << window_bits) + start;
            module.tables.resize(start);
            std::transform(aligned + 5, words.end(), std::back_inserter(module.tables), number);
            module.tables.resize(start + number(aligned[4]));
        }
    }

    static size_t element_bytes(const std::string &type) {
        const Mnemonic name("param" + type);
        return name.types.empty() ? 0 : static_cast<size_t>(name.types.front().bits / 8);
    }

    void read_instruction(const std::string &statement) {
        Instruction &instruction = kernel.instructions.emplace_back();
        instruction.line = line;
        std::vector<std::string> words = split(statement.substr(statement.find_first_not_of(" \t{}")), " \t");
        for (const std::string &word : words) {
            instruction.text += (instruction.text.empty() ? "" : " ") + word;
        }
        is_known = true;
        if (words.front().front() == '@') {
            instruction.guard_is_negated = words.front()[1] == '!';
            instruction.guard = operand(words.front().substr(instruction.guard_is_negated ? 2 : 1));
            words.erase(words.begin());
        }
        const Mnemonic name(words.at(0));
        std::string operands;
        std::for_each(words.begin() + 1, words.end(), [&](const std::string &word) { operands += word; });
        if (name.opcode == "bra") {
            branches[kernel.instructions.size() - 1] = operands;
        } else {
            read_operands(operands, instruction);
        }
        if (is_known) {
            decode(name, instruction);
        }
        // ptxas folds the sum of the shared array's address and an offset into the access that follows it.
        instruction.is_move = instruction.is_move || (name.opcode == "add" && follows_shared_address);
        follows_shared_address = name.opcode == "mov" && words.back() == shared_array;
        if (instruction.kind == Instruction::Kind::Store || instruction.kind == Instruction::Kind::Atomic) {
            instruction.site = static_cast<uint32_t>(sites().size());
            sites().push_back(kernel.describe(instruction));
        }
        kernel.has_compare_and_swap = kernel.has_compare_and_swap || has(name.modifiers, "cas");
    }

    /** The first operand, or the first list in braces, is the result, unless it is an address. */
    void read_operands(const std::string &text, Instruction &instruction) {
        const size_t first_ends = text.empty() || text[0] == '[' ? 0 : text.find(text[0] == '{' ? '}' : ',');
        for (const std::string &word : split(text.substr(0, first_ends), "{},|")) {
            instruction.results.push_back(operand(word));
        }
        for (const std::string &word : split(text.substr(std::min(first_ends, text.size())), "{},")) {
            const std::vector<std::string> terms = split(word, "[]+");
            instruction.sources.push_back(operand(terms.at(0)));
            instruction.offset += terms.size() > 1 ? number(terms[1]) : 0;
        }
    }

    size_t operand(const std::string &word) {
        if (std::isdigit(word[0]) != 0 || word[0] == '-' || addresses.count(word) != 0) {
            const uint64_t value = addresses.count(word) != 0 ? addresses.at(word) : number(word);
            const auto [entry, is_new] = kernel.constants.try_emplace(value, kernel.registers);
            kernel.registers += is_new ? 1 : 0;
            return entry->second;
        }
        const auto [entry, is_new] = registers.try_emplace(word, kernel.registers);
        if (is_new) {
            kernel.registers++;
            const std::string family = word.substr(0, word.find_last_not_of("0123456789") + 1);
            is_known = is_known && (word == "_" || declared.count(word) != 0 || declared.count(family) != 0);
        }
        return entry->second;
    }

    void finish_kernel() {
        for (const auto &[index, label] : branches) {
            if (labels.count(label) == 0) {
                throw Fault(kernel.describe(kernel.instructions[index]) + ": there is no such label");
            }
            kernel.instructions[index].target = labels.at(label);
        }
        if (!kernel.name.empty()) {
            kernel.instructions.emplace_back().kind = Instruction::Kind::Exit;
            module.kernels.push_back(std::move(kernel));
        }
        kernel = {};
        labels.clear();
        branches.clear();
        declared.clear();
        registers = {{"%laneid", LaneIndex}};
        for (const auto &[name, first] : {std::pair("%tid.", ThreadIndex),
                                          {"%ntid.", BlockSize},
                                          {"%ctaid.", BlockIndex},
                                          {"%nctaid.", GridSize}}) {
            for (size_t d = 0; d < 3; d++) {
                registers[std::string(name) + "xyz"[d]] = first + d;
            }
        }
    }

    Module module;
    Kernel kernel;  // has no name in a function, or before the first
    int line = 0;
    bool is_known = true;  // every operand of this instruction
    std::string shared_array;
    bool follows_shared_address = false;
    std::set<std::string> declared;
    std::map<std::string, size_t> registers, labels;
    std::map<std::string, uint64_t> addresses;
    std::map<size_t, std::string> branches;
};

}  // namespace

Module parse(const std::string &source) {
    return Parser().parse(source);
}

const std::string &describe_site(uint32_t site) {
    return sites().at(site);
}

}  // namespace spillway::test::ptx
