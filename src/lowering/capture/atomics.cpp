#include "lowering/capture/atomics.h"

namespace spillway::lowering {
namespace {

class ExposeAtomicAdds : public IRMutator {
    using IRMutator::visit;

    /** Halide can load one index twice, for the left side of an update and for its right. */
    Stmt visit(const LetStmt *op) override {
        Bindings distinct;
        std::map<std::string, Expr> duplicates;
        Stmt body = op;
        for (const LetStmt *let = op; let != nullptr; let = body.as<LetStmt>()) {
            const Expr value = substitute(duplicates, let->value);
            const bool has_effect = contains<Call>(value, [](const Call *call) { return !call->is_pure(); });
            const auto twin = std::find_if(distinct.lets().begin(), distinct.lets().end(), [&](const auto &earlier) {
                return !has_effect && equal(earlier.second, value);
            });
            if (twin != distinct.lets().end()) {
                duplicates.emplace(let->name, Variable::make(value.type(), twin->first));
            } else {
                distinct.define(let->name, value);
            }
            body = let->body;
        }
        return distinct.wrap(mutate(substitute(duplicates, body)));
    }

    /** Moves the loads of other buffers out of the update. */
    Stmt visit(const Atomic *op) override {
        const Store *store = op->body.as<Store>();
        const auto is_conditional = [](const Call *call) { return call->is_intrinsic(Call::if_then_else); };
        if (store == nullptr || contains<Call>(op->body, is_conditional)) {
            return op;
        }
        const Stmt plain = substitute_in_all_lets(op->body);
        Expr other;
        for_each_node<Load>(plain, [&](const Load *load) {
            if (!other.defined() && !expr_uses_var(load, store->name)) {
                other = load;
            }
        });
        if (!other.defined()) {
            return op;
        }
        const std::string name = fresh_name("operand");
        const Stmt body = substitute(other, Variable::make(other.type(), name), plain);
        return LetStmt::make(name, other, mutate(Atomic::make(op->producer_name, op->mutex_name, body)));
    }
};

}  // namespace

Stmt expose_atomic_adds(const Stmt &kernel) {
    return contains<Atomic>(kernel) ? ExposeAtomicAdds().mutate(kernel) : kernel;
}

bool is_integer_add(const Store *store, const Scope<size_t> &buffers) {
    const Type type = store->value.type();
    const Expr old =
        Load::make(type, store->name, store->index, Buffer<>(), store->param, store->predicate, store->alignment);
    return type.is_int_or_uint() &&
           !expr_uses_vars(simplify(common_subexpression_elimination(store->value - old)), buffers);
}

}  // namespace spillway::lowering
