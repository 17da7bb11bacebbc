#include "lowering/emit/opencl_text.h"

namespace spillway::lowering {
namespace {

Expr atomic(const std::string &function, const std::string &buffer, const std::string &more_arguments) {
    return call_extern(UInt(32), function + "((__global uint *)" + c_print_name(buffer) + more_arguments + ") + (uint)",
                       {0});
}

Stmt preprocessor_lines(const std::string &lines) {
    // A name of its own keeps Halide from merging it with another.
    return Evaluate::make(call_extern(Int(32), "\n" + lines + "\n/* " + unique_name('n') + " */ (int)", {0}));
}

}  // namespace

Expr opencl_atomic_increment(const std::string &buffer) {
    return atomic("atomic_inc", buffer, "");
}

Stmt opencl_atomic_clear(const std::string &buffer) {
    return Evaluate::make(atomic("atomic_xchg", buffer, ", 0"));
}

Stmt opencl_break() {
    return Evaluate::make(call_extern(Int(32), "0; break; (void)", {0}));
}

Expr opencl_address_of(const std::string &buffer) {
    return call_extern(Int(32), "(int)(size_t)" + c_print_name(buffer) + " + (int)", {0});
}

Expr hidden_from_pocl(const Expr &value) {
    return call_extern(Int(32), "(\n#ifdef POCL_DEVICE_ADDRESS_BITS\n(volatile int){0} +\n#endif\n0) + (int)", {value});
}

/** A pragma has to come straight before the `for`, where only a macro can put it. */
Stmt unvectorized_on_old_pocl(const For *loop) {
    return Block::make(preprocessor_lines("#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ < 16\n"
                                          "#define for _Pragma(\"clang loop vectorize(disable)\") for\n"
                                          "#endif"),
                       with_body(loop, Block::make(preprocessor_lines("#undef for"), loop->body)));
}

}  // namespace spillway::lowering
