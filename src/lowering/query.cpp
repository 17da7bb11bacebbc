#include "lowering/query.h"

#include "lowering/expand_tasks.h"
#include "lowering/runtime_calls.h"

namespace spillway::lowering {
namespace {

class SkipWorkInQueries : public IRMutator {
public:
    explicit SkipWorkInQueries(const Marks &all) : marks(all) {}

private:
    using IRMutator::visit;

    bool takes_pool(const For *loop) const {
        const auto is_pooled = [&](const Allocate *op) { return is_pooled_on_host(marks, op); };
        return is_gpu(loop->for_type) ||
               (loop->for_type == ForType::Parallel && contains<Allocate>(loop->body, is_pooled));
    }

    /** Skipping one side of a semaphore would leave the other waiting. */
    static bool synchronizes(const Stmt &body) {
        return contains<Acquire>(body) ||
               contains<Call>(body, [](const Call *op) { return op->name == "halide_semaphore_release"; });
    }

    Stmt visit(const For *op) override {
        if (takes_pool(op)) {
            return op;
        }
        if (contains<For>(op->body, [&](const For *inner) { return takes_pool(inner); }) || synchronizes(op->body)) {
            return IRMutator::visit(op);
        }
        return IfThenElse::make(!is_query(), op);
    }

    Expr visit(const Call *op) override {
        const auto is_bounds_query = [](const Variable *var) {
            return var->name.find(".bounds_query") != std::string::npos;
        };
        if (op->is_extern() && op->func.defined() && !contains<Variable>(Expr(op), is_bounds_query)) {
            return Call::make(op->type, Call::if_then_else, {is_query(), 0, op}, Call::PureIntrinsic);
        }
        return IRMutator::visit(op);
    }

    const Marks &marks;
};

}  // namespace

Stmt skip_work_in_queries(const Stmt &pipeline, const Marks &marks) {
    return SkipWorkInQueries(marks).mutate(pipeline);
}

}  // namespace spillway::lowering
