#include "lowering/emit/emit.h"

#include "lowering/capture/launches.h"
#include "lowering/emit/prologue.h"

namespace spillway::lowering {
namespace {

class SkipWorkInQueries : public IRMutator {
public:
    explicit SkipWorkInQueries(const Marks &all) : marks(all) {}

private:
    using IRMutator::visit;

    bool takes_pool(const For *loop) const {
        return (is_gpu(loop->for_type) && has_driver(loop->device_api)) || is_pooled_loop(marks, loop);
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

    Stmt visit(const ProducerConsumer *op) override {
        const ScopedValue<bool> scoped(in_producer, in_producer || op->is_producer);
        return IRMutator::visit(op);
    }

    /** Scalar and fully unrolled stages have no loop to skip. */
    Stmt visit(const Store *op) override {
        return in_producer && stores_func(op->name) ? IfThenElse::make(!is_query(), op) : op;
    }

    Stmt visit(const LetStmt *op) override {
        const auto was_skipped = [](const Load *load) {
            return !load->param.defined() && !load->image.defined() && stores_func(load->name);
        };
        const Expr value = contains<Load>(op->value, was_skipped) ? unless_query(op->value) : mutate(op->value);
        return LetStmt::make(op->name, value, mutate(op->body));
    }

    static Expr unless_query(const Expr &e) {
        return Call::make(e.type(), Call::if_then_else, {is_query(), make_zero(e.type()), e}, Call::PureIntrinsic);
    }

    Expr visit(const Call *op) override {
        const auto is_bounds_query = [](const Variable *var) {
            return var->name.find(".bounds_query") != std::string::npos;
        };
        const bool runs_stage = op->is_extern() && op->func.defined() && !contains<Variable>(Expr(op), is_bounds_query);
        if (runs_stage || op->name == "halide_memoization_cache_store") {
            return unless_query(op);
        }
        return IRMutator::visit(op);
    }

    const Marks &marks;
    bool in_producer = false;
};

}  // namespace

Stmt skip_work_in_queries(const Stmt &pipeline, const Marks &marks) {
    return SkipWorkInQueries(marks).mutate(pipeline);
}

}  // namespace spillway::lowering
