#include "lowering/emit/host_calls.h"

namespace spillway::lowering {

Expr pointer(const std::string &name) {
    return Variable::make(Handle(), name);
}

Expr user_context() {
    return Call::make(type_of<void *>(), Call::get_user_context, {}, Call::PureIntrinsic);
}

Expr make_array(const std::vector<Expr> &values) {
    return Call::make(Handle(), Call::make_struct, values, Call::Intrinsic);
}

Stmt run(const std::string &function, const std::vector<Expr> &args) {
    return Evaluate::make(call_extern(Int(32), function, args));
}

Stmt run_checked(const std::string &function, const std::vector<Expr> &args, const Stmt &cleanup) {
    const std::string name = fresh_name("result");
    const Expr result = Variable::make(Int(32), name);
    const Expr message = call_extern(type_of<const char *>(), "spillway_error_message", {});
    return LetStmt::make(name, call_extern(Int(32), function, args),
                         sequence({cleanup, fail_unless(result == 0, result, {message})}));
}

Stmt fail_unless(const Expr &condition, const Expr &code, const std::vector<Expr> &message) {
    const Expr text = message.size() == 1
                          ? message.front()
                          : Call::make(type_of<const char *>(), Call::stringify, message, Call::PureIntrinsic);
    // The handler is called outside the assertion so that Target::NoAsserts can't silence it, and
    // not by halide_error, whose void result Halide's C back end can't take.
    return Block::make(
        IfThenElse::make(!condition, run("halide_error_requirement_failed", {std::string("Spillway"), text})),
        AssertStmt::make(condition, code));
}

}  // namespace spillway::lowering
