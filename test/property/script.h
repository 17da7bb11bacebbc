#ifndef SPILLWAY_TEST_SCRIPT_H
#define SPILLWAY_TEST_SCRIPT_H

/** \file
 * Applies schedule directives, and writes each down as the C++ that would apply it.
 */

#include <sstream>

#include "support/halide_test.h"

namespace spillway::test {

/** A Func or one of its Stages, and the C++ that names it. */
template<typename Handle>
struct Named {
    Handle handle;
    std::string code;
};

class Script {
public:
    template<typename Handle, typename Directive, typename... Args>
    void apply(Named<Handle> target, const char *method, Directive directive, const Args &...args) {
        directive(target.handle, args...);
        const char *separator = "";
        code << target.code << "." << method << "(";
        ((code << separator << spell(args), separator = ", "), ...);
        code << ");\n";
    }

    /** Without the suffix that makes it unique in the process. */
    static std::string spell(const Func &func) {
        return func.name().substr(0, func.name().find('$'));
    }

    std::ostringstream code;

private:
    static std::string spell(const VarOrRVar &var) {
        return var.is_rvar && var.name().find('$') != std::string::npos ? "r.x" : var.name();
    }

    static std::string spell(int value) {
        return std::to_string(value);
    }

    static std::string spell(TailStrategy tail) {
        std::ostringstream name;
        name << "TailStrategy::" << tail;
        return name.str();
    }

    static std::string spell(Halide::MemoryType memory) {
        std::ostringstream name;
        name << "MemoryType::" << memory;
        return memory == MemoryType::Global              ? "spillway::MemoryType::Global"
               : memory == MemoryType::GlobalContiguous  ? "spillway::MemoryType::GlobalContiguous"
               : memory == MemoryType::GlobalInterleaved ? "spillway::MemoryType::GlobalInterleaved"
                                                         : name.str();
    }
};

/** `target.method(...)`, through the Script named `script`. */
#define SCHEDULE(target, method, ...)                                                                                  \
    script.apply(                                                                                                      \
        target, #method, [](auto &handle, const auto &...args) { handle.method(args...); }, ##__VA_ARGS__)

}  // namespace spillway::test

#endif
