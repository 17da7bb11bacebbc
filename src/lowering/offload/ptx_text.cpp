#include "lowering/offload/ptx_text.h"

#include <regex>

#include "lowering/offload/instructions.h"

namespace spillway::lowering {
namespace {

bool has(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/** From the first of `open` to the first `close` after it, or to the end. */
std::string between(const std::string &text, const std::string &open, const std::string &close) {
    const size_t start = text.find(open) + open.size();
    return text.substr(start, text.find(close, start) - start);
}

// Braces are indented twice, or Halide's HTML view of a Stmt would take them for a kernel's.

/** LLVM's call stores each operand to a parameter, and loads the result from another if anything uses it. */
std::string in_place_of_call(const Instruction &instruction, const std::string &call) {
    static const std::regex operand(R"(st\.param\.b(\d+)\s+\[param(\d+)\], ([^;]+);)");
    static const std::regex result(R"(ld\.param\.b32\s+([^,]+), \[retval0\];)");
    std::string text = "\t\t{\n";
    for (std::sregex_iterator each(call.begin(), call.end(), operand), end; each != end; ++each) {
        // An operand may be a constant, which not every instruction takes.
        const std::string type = ".b" + each->str(1);
        const std::string name = "%operand" + std::to_string(std::stoi(each->str(2)) + 1);
        text.append("\t.reg ").append(type).append(" ").append(name).append(";\n");
        text.append("\tmov").append(type).append(" ").append(name).append(", ").append(each->str(3)).append(";\n");
    }
    text += "\t.reg .b32 %operand0;\n\t" +
            std::string(instruction.opcode != nullptr ? instruction.opcode : instruction.name) + " " +
            replace_all(replace_all(instruction.operands, "#", "%operand"), "$", "%word") + ";\n";
    if (std::smatch found; has(instruction.operands, "#0") && std::regex_search(call, found, result)) {
        text += "\tmov.b32 " + found.str(1) + ", %operand0;\n";
    }
    return text + "\t\t}\n";
}

std::string with_instructions(const std::string &ptx, const Target &target) {
    std::string text;
    std::string held;  // a call or a declaration, until its end shows whether it is ours
    for (const std::string &line : split_string(ptx, "\n")) {
        if (held.empty() && !has(line, "{ // callseq") && !starts_with(line, ".extern .func")) {
            text += line + "\n";
            continue;
        }
        held += line + "\n";
        const bool is_call = !starts_with(held, ".extern");
        if (!has(line, is_call ? "} // callseq" : ";")) {
            continue;
        }
        const size_t start = held.find(instruction_prefix);
        const Instruction *instruction =
            start == std::string::npos ? nullptr
                                       : instruction_for(held.substr(start, held.find_first_of(",(\n", start) - start));
        if (instruction != nullptr && instruction->capability > std::max(target.get_cuda_capability_lower_bound(), 0)) {
            refuse("the PTX instruction " + std::string(instruction->name) + " needs a target with cuda_capability_" +
                   std::to_string(instruction->capability) + " or later.");
        }
        text += instruction == nullptr ? held : is_call ? in_place_of_call(*instruction, held) : "";
        held.clear();
    }
    return text;
}

/** Halide takes shared memory to start at address 0. From sm_90 the driver keeps the first kilobyte, and only a
 * declared array says where the rest begins. ptxas folds these additions into the accesses. */
std::string with_declared_shared(const std::string &line) {
    const bool is_access = has(line, "[");
    const size_t start = is_access ? line.find('[') + 1 : line.rfind(',') + 1;
    const size_t end = line.find_first_of("+];", start);
    return "\t\t{\n\t.reg .b64 %in_shared;\n\tmov.u64 %in_shared, spillway_shared;\n\tadd.s64 %in_shared, "
           "%in_shared, " +
           line.substr(start, end - start) + ";\n" + line.substr(0, start) + "%in_shared" + line.substr(end) +
           "\n\t\t}";
}

bool uses_shared_address(const std::string &line) {
    const std::string statement = line.substr(0, line.find("//"));
    return has(statement, ".shared.") && !has(statement, "cvta.to.");
}

}  // namespace

std::string finish_ptx(const std::string &ptx, const std::map<std::string, std::string> &bounds, const Target &target) {
    std::string text;
    std::string kernel;  // until its body opens
    const std::string spliced = with_instructions(ptx, target);
    const bool has_tuples = has(spliced, "%word");
    for (const std::string &line : split_string(spliced, "\n")) {
        if (has(line, ".entry ")) {
            kernel = between(line, ".entry ", "(");
        } else if (bounds.count(kernel) != 0 && line == "{") {
            text += bounds.at(kernel) + "\n";
            kernel.clear();
        }
        text += (uses_shared_address(line) ? with_declared_shared(line) : line) + "\n";
        if (has_tuples && line == "{") {
            text += "\t.reg .b32 %word<" + std::to_string(tuple_words) + ">;\n";
        }
        if (starts_with(line, ".address_size") && has(ptx, ".shared.")) {
            text += "\n.extern .shared .align 128 .b8 spillway_shared[];\n";
        }
    }
    return text;
}

}  // namespace spillway::lowering
