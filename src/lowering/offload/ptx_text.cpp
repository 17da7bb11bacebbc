#include "lowering/offload/ptx_text.h"

#include <array>
#include <regex>

#include <spillway/ptx.h>

namespace spillway::lowering {
namespace {

struct Instruction {
    const char *name;
    /** %0 is the result, and %1 onwards are the operands. */
    const char *operands;
    /** The least compute capability that has it. */
    int capability = 0;
    /** It is a function of 32-bit operands, which a Func can use. */
    bool is_arithmetic = true;
};

constexpr std::array instructions = {Instruction{"atom.global.inc.u32", "%0, [%1], %2", 0, false},
                                     Instruction{"exit", "", 0, false}, Instruction{"prmt.b32", "%0, %1, %2, %3"},
                                     Instruction{"fma.rn.f16x2", "%0, %1, %2, %3", 61},
                                     Instruction{"fma.rn.bf16x2", "%0, %1, %2, %3", 80}};

constexpr std::string_view function_prefix = "spillway_ptx_";

std::string function_for(const std::string &instruction) {
    return std::string(function_prefix) + replace_all(instruction, ".", "_");
}

const Instruction *instruction_for(const std::string &function) {
    const auto *found = std::find_if(instructions.begin(), instructions.end(),
                                     [&](const Instruction &each) { return function_for(each.name) == function; });
    return found != instructions.end() ? found : nullptr;
}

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
    text += "\t.reg .b32 %operand0;\n\t" + std::string(instruction.name) + " " +
            replace_all(instruction.operands, "%", "%operand") + ";\n";
    if (std::smatch found; has(instruction.operands, "%0") && std::regex_search(call, found, result)) {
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
        const size_t start = held.find(function_prefix);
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

Expr ptx_atomic_increment(const Expr &address, const Expr &last) {
    return call_extern(UInt(32), function_for("atom.global.inc.u32"), {address, last});
}

Stmt ptx_exit() {
    return Evaluate::make(call_extern(UInt(32), function_for("exit"), {}));
}

std::string ptx_instruction_of(const Call *call) {
    const bool is_ours = starts_with(call->name, std::string(function_prefix));
    const Instruction *instruction = is_ours ? instruction_for(call->name) : nullptr;
    return instruction != nullptr ? instruction->name : "";
}

std::string finish_ptx(const std::string &ptx, const std::map<std::string, int64_t> &threads, const Target &target) {
    std::string text;
    std::string kernel;  // until its body opens
    for (const std::string &line : split_string(with_instructions(ptx, target), "\n")) {
        if (has(line, ".entry ")) {
            kernel = between(line, ".entry ", "(");
        } else if (threads.count(kernel) != 0 && line == "{") {
            text += ".maxntid " + std::to_string(threads.at(kernel)) + ", 1, 1\n";
            kernel.clear();
        }
        text += (uses_shared_address(line) ? with_declared_shared(line) : line) + "\n";
        if (starts_with(line, ".address_size") && has(ptx, ".shared.")) {
            text += "\n.extern .shared .align 128 .b8 spillway_shared[];\n";
        }
    }
    return text;
}

}  // namespace spillway::lowering

Halide::Expr spillway::ptx(const std::string &instruction, const std::vector<Halide::Expr> &operands) {
    using namespace lowering;
    const Instruction *found = instruction_for(function_for(instruction));
    if (found == nullptr || !found->is_arithmetic) {
        std::set<std::string> names;
        for (const Instruction &each : instructions) {
            if (each.is_arithmetic) {
                names.insert(each.name);
            }
        }
        refuse("spillway::ptx has no instruction " + instruction + ", only " + list_names(names) + ".");
    }
    const std::string_view form = found->operands;
    const auto count = static_cast<size_t>(std::count(form.begin(), form.end(), '%') - 1);
    const auto is_word = [](const Expr &e) { return e.defined() && e.type().bits() == 32; };
    if (operands.size() != count || !std::all_of(operands.begin(), operands.end(), is_word)) {
        refuse("the PTX instruction " + instruction + " takes " + std::to_string(count) + " operands of 32 bits each.");
    }
    std::vector<Expr> words(count);
    std::transform(operands.begin(), operands.end(), words.begin(),
                   [](const Expr &e) { return reinterpret(UInt(32), e); });
    // Halide would move a pure call whose operands are the same for all threads to the host.
    return call_extern(UInt(32), function_for(instruction), words);
}
