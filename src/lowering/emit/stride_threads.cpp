#include "lowering/emit/stride_threads.h"

#include "lowering/emit/barriers.h"

namespace spillway::lowering {
namespace {

/** One dimension of a block. */
struct Stride {
    std::string point;  // the name that the body knows its thread by
    Expr thread, asked, used, rounds;
};

class StrideThreads : public StretchMutator {
public:
    explicit StrideThreads(std::vector<Stride> innermost_first) : strides(std::move(innermost_first)) {
        for (const Stride &stride : strides) {
            varying.push(stride.point);
        }
    }

private:
    using StretchMutator::visit;

    /** Halide hoists some of a point's arithmetic above the barriers. It is done again in each stretch. */
    Stmt visit(const LetStmt *op) override {
        if (!expr_uses_vars(op->value, varying)) {
            return StretchMutator::visit(op);
        }
        const ScopedBinding<> binding(varying, op->name);
        lets.push_back(op);
        Stmt body = mutate(op->body);
        lets.pop_back();
        return body;
    }

    Stmt rewrite(const Stmt &stretch) override {
        if (!contains<Store>(stretch) && !stmt_uses_vars(stretch, varying)) {
            return stretch;
        }
        Stmt body = stretch;
        for (const LetStmt *let : reverse_view(lets)) {
            body = stmt_uses_var(body, let->name) ? LetStmt::make(let->name, let->value, body) : body;
        }
        for (const Stride &stride : strides) {
            const std::string round = fresh_name("pass");
            body = IfThenElse::make(Variable::make(Int(32), stride.point) < stride.asked, body);
            body = LetStmt::make(stride.point, stride.thread + Variable::make(Int(32), round) * stride.used, body);
            body = make_serial_loop(round, stride.rounds, body);
        }
        return body;
    }

    const std::vector<Stride> strides;
    Scope<> varying;
    std::vector<const LetStmt *> lets;  // those that vary, outermost first
};

}  // namespace

Kernel stride_threads(const Kernel &kernel, const ThreadPlan &plan) {
    Kernel result = kernel;
    std::vector<Stride> strides;
    Bindings lets;
    for (size_t d = 0; d < kernel.threads.size(); d++) {
        GridLoop &loop = result.threads[kernel.threads.size() - 1 - d];
        const Expr &used = plan.used.at(d);
        if (plan.may_stride(d)) {
            const std::string thread = fresh_name("thread") + gpu_thread_name(static_cast<int>(d));
            const Expr rounds = lets.bind("passes", div_round_to_zero(loop.extent - 1, used) + 1);
            strides.push_back({loop.name, Variable::make(Int(32), thread), loop.extent, used, rounds});
            loop = {thread, used, loop.type};
        }
    }
    result.body = lets.wrap(StrideThreads(strides).mutate(kernel.body));
    result.strides = true;
    return result;
}

}  // namespace spillway::lowering
