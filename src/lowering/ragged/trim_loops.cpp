#include "lowering/ragged/ragged.h"

#include "lowering/ir/context.h"
#include "lowering/ragged/markers.h"
#include "lowering/ragged/reads.h"
#include "lowering/size/maximum.h"

namespace spillway::lowering {
namespace {

/** Names a row's 64-bit limit within 32-bit arithmetic. */
const char *const limit_name = "spillway.unclamped";

/** A limit is clamped to bounds that may follow the loop. Without them it lets the same coordinates through. */
class UnclampLimits : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        return is_limit_marker(op) ? Call::make(op->type, limit_name, {op->args[0]}, Call::PureExtern)
                                   : IRMutator::visit(op);
    }
};

/** Solving moves terms next to a length, which may be any int32. So the result is evaluated in 64 bits. */
Expr in_64_bits(const Expr &e) {
    class Reveal : public IRMutator {
        using IRMutator::visit;

        Expr visit(const Cast *op) override {
            const Call *call = op->value.as<Call>();
            return call != nullptr && call->name == limit_name ? cast(op->type, call->args[0]) : IRMutator::visit(op);
        }

        Expr visit(const Call *op) override {
            return op->name == limit_name ? saturating_cast(op->type, op->args[0]) : IRMutator::visit(op);
        }
    };
    return Reveal().mutate(substitute_in_all_lets(widen(e, nullptr)));
}

/** A scalar condition that holds if `condition` does in some lane, for some values within `ranges`. */
Expr sometimes(const Expr &condition, const Scope<Interval> &ranges) {
    const auto ordered = [&](const Expr &low, const Expr &high, bool strictly) -> Expr {
        const Interval below = bounds_of_expr_in_scope(low, ranges);
        const Interval above = bounds_of_expr_in_scope(high, ranges);
        if (low.type().element_of() != Int(32) || !below.has_lower_bound() || !above.has_upper_bound()) {
            return const_true();
        }
        return strictly ? below.min < above.max : below.min <= above.max;
    };
    if (const auto *op = condition.as<And>()) {
        return sometimes(op->a, ranges) && sometimes(op->b, ranges);
    }
    if (const auto *op = condition.as<Or>()) {
        return sometimes(op->a, ranges) || sometimes(op->b, ranges);
    }
    if (const auto *op = condition.as<Broadcast>()) {
        return sometimes(op->value, ranges);
    }
    if (const auto *op = condition.as<LT>()) {
        return ordered(op->a, op->b, true);
    }
    if (const auto *op = condition.as<LE>()) {
        return ordered(op->a, op->b, false);
    }
    if (const auto *op = condition.as<EQ>(); op != nullptr && op->a.type().element_of() == Int(32)) {
        return ordered(op->a, op->b, false) && ordered(op->b, op->a, false);
    }
    return condition.type().is_scalar() && !expr_uses_vars(condition, ranges) ? condition : const_true();
}

Expr compared_in_64_bits(const Expr &condition) {
    if (const auto *op = condition.as<And>()) {
        return compared_in_64_bits(op->a) && compared_in_64_bits(op->b);
    }
    if (const auto *op = condition.as<Or>()) {
        return compared_in_64_bits(op->a) || compared_in_64_bits(op->b);
    }
    if (const auto *op = condition.as<LT>()) {
        return in_64_bits(op->a) < in_64_bits(op->b);
    }
    const auto *op = condition.as<LE>();
    return op != nullptr ? in_64_bits(op->a) <= in_64_bits(op->b) : in_64_bits(condition) != 0;
}

/** Finds the iterations of one loop in which a statement may have an effect. */
class LiveRange {
public:
    /** The result holds for every value of the variables in `varying`, and uses none of them. */
    LiveRange(const For *trimmed, const Scratch &written, const Scope<Interval> &varying)
        : loop(trimmed), scratch(written), first(loop->min), last(loop->min + loop->extent - 1) {
        for (auto each = varying.cbegin(); each != varying.cend(); ++each) {
            inner.push(each.name(), each.value());
        }
    }

    /** 64-bit. */
    Interval of_loop() {
        return under(0 < loop->extent, [&] { return of(loop->body); });
    }

private:
    Interval of(const Stmt &s) {
        if (const auto *op = s.as<Block>()) {
            return either(of(op->first), of(op->rest));
        }
        if (const auto *op = s.as<IfThenElse>()) {
            const Interval then_case = under(op->condition, [&] { return of(op->then_case); });
            return op->else_case.defined() ? either(then_case, under(!op->condition, [&] { return of(op->else_case); }))
                                           : then_case;
        }
        if (const auto *op = s.as<LetStmt>()) {
            const Expr value = spelled_out(op->value);
            const ScopedBinding<Interval> unknown(!value.defined(), inner, op->name, Interval::everything());
            lets[op->name] = value.defined() ? value : Variable::make(op->value.type(), op->name);
            Interval body = !contains<Call>(op->value, has_effect) ? of(op->body) : all();
            lets.erase(op->name);
            return body;
        }
        if (const auto *op = s.as<For>()) {
            return under(0 < op->extent, [&] {
                const ScopedBinding<Interval> binding(inner, op->name, range_of(op));
                return of(op->body);
            });
        }
        if (const auto *op = s.as<Store>()) {
            return under(op->predicate, [&] { return all(); });
        }
        if (const auto *op = s.as<ProducerConsumer>()) {
            return of(op->body);
        }
        if (const auto *op = s.as<Allocate>(); op != nullptr && !op->new_expr.defined()) {
            return of(op->body);
        }
        if (const auto *op = s.as<Atomic>()) {
            return of(op->body);
        }
        return is_no_op(s) || is_barrier(s) || s.as<Free>() != nullptr ? Interval::nothing() : all();
    }

    static bool has_effect(const Call *op) {
        return !op->is_pure() && !is_limit_marker(op);
    }

    static Interval all() {
        return Interval::everything();
    }

    static Interval either(const Interval &a, const Interval &b) {
        return Interval::make_union(a, b);
    }

    /** In terms of what is defined outside the loop, and of loops. Undefined if it could not be evaluated there. */
    Expr spelled_out(const Expr &e) const {
        Expr value = substitute_in_all_lets(e);
        if (!is_modest(value)) {
            return {};
        }
        value = substitute(lets, UnclampLimits().mutate(value));
        const auto is_tied = [](const Call *op) {
            return has_effect(op) || op->is_intrinsic({Call::if_then_else, Call::require});
        };
        const auto is_out_of_reach = [&](const Load *op) {
            return scratch.count(op->name) != 0 || !is_const_one(op->predicate);
        };
        const bool is_movable =
            is_modest(value) && !contains<Call>(value, is_tied) && !contains<Load>(value, is_out_of_reach);
        return is_movable ? value : Expr();
    }

    Interval range_of(const For *op) const {
        const Expr min = spelled_out(op->min);
        const Expr max = spelled_out(op->min + op->extent - 1);
        return {min.defined() ? bounds_of_expr_in_scope(min, inner).min : Interval::neg_inf(),
                max.defined() ? bounds_of_expr_in_scope(max, inner).max : Interval::pos_inf()};
    }

    template<typename Body>
    Interval under(const Expr &condition, Body body) {
        Interval live = body();
        if (live.is_empty() || is_const_one(condition)) {
            return live;
        }
        std::vector<Expr> terms;
        for (const Expr &term : terms_of(condition)) {
            // Floats are left as they are, and Halide's simplifier gives up on large constants.
            const Expr spelled = spelled_out(term);
            const Expr simple = spelled.defined() && !has_floats(spelled) ? simplify(spelled) : Expr();
            if (simple.defined() && !has_overflow(simple)) {
                terms.push_back(substitute_in_all_lets(simple));
            }
        }
        // A length may be there to load only where the condition holds.
        Expr is_reached = const_true();
        {
            const ScopedBinding<Interval> binding(inner, loop->name, Interval(first, last));
            for (const Expr &term : terms) {
                is_reached = is_reached && compared_in_64_bits(sometimes(term, inner));
            }
        }
        live = {lazily(is_reached, live.min, int64(last) + 1), lazily(is_reached, live.max, int64(first) - 1)};
        for (const Expr &term : terms) {
            live = Interval::make_intersection(live, allowed_by(sometimes(term, inner)));
        }
        return live;
    }

    static Expr lazily(const Expr &condition, const Expr &limit, const Expr &otherwise) {
        return contains<Load>(limit)
                   ? Call::make(Int(64), Call::if_then_else, {condition, limit, otherwise}, Call::PureIntrinsic)
                   : limit;
    }

    /** Only limits that are loaded count, since Halide has seen to the others. */
    Interval allowed_by(const Expr &condition) const {
        const auto follows_loop = [&](const Load *op) { return expr_uses_var(op->index, loop->name); };
        if (!expr_uses_var(condition, loop->name) || !contains<Load>(condition) ||
            contains<Load>(condition, follows_loop)) {
            return all();
        }
        const Interval allowed = solve_for_outer_interval(simplify(condition), loop->name);
        const auto side = [&](bool is_there, const Expr &limit, const Expr &otherwise) {
            return is_there && !allowed.is_empty() && !has_overflow(limit) ? in_64_bits(limit) : otherwise;
        };
        return {side(allowed.has_lower_bound(), allowed.min, Interval::neg_inf()),
                side(allowed.has_upper_bound(), allowed.max, Interval::pos_inf())};
    }

    const For *loop;
    const Scratch &scratch;
    const Expr first, last;
    std::map<std::string, Expr> lets;
    Scope<Interval> inner;
};

class TrimLoops : public IRMutator {
public:
    explicit TrimLoops(const Scratch &written) : scratch(written) {}

private:
    using IRMutator::visit;

    Stmt visit(const LetStmt *op) override {
        const bool varies = expr_uses_vars(op->value, by_thread) ||
                            contains<Load>(op->value, [&](const Load *load) { return scratch.count(load->name) != 0; });
        const ScopedBinding<Interval> binding(varies, by_thread, op->name, Interval::everything());
        return IRMutator::visit(op);
    }

    /** Threads that meet within a loop have to leave it together. */
    static bool joins_threads(const Call *op) {
        return op->is_intrinsic(Call::gpu_thread_barrier) || starts_with(op->name, "llvm.nvvm.shfl");
    }

    Stmt visit(const For *op) override {
        const bool is_thread = op->for_type == ForType::GPUThread || op->for_type == ForType::GPULane;
        const ScopedBinding<Interval> binding(is_thread, by_thread, op->name,
                                              Interval(op->min, op->min + op->extent - 1));
        if (op->for_type != ForType::Serial || is_const(op->extent, 1)) {
            return IRMutator::visit(op);
        }
        const Scope<Interval> &varying =
            contains<Call>(op->body, joins_threads) ? by_thread : Scope<Interval>::empty_scope();
        const Interval live = LiveRange(op, scratch, varying).of_loop();
        if (live.is_empty() || live.is_everything()) {
            return IRMutator::visit(op);
        }
        const Expr end = op->min + op->extent;
        Bindings lets;
        // No CSE, which would take a load out from under its condition.
        const auto bind = [&](const Expr &limit, const Expr &low) {
            return lets.bind("trimmed", clamp_limit(limit, low, end));
        };
        const Expr min = live.has_lower_bound() ? bind(live.min, op->min) : op->min;
        const Expr stop = live.has_upper_bound() ? bind(live.max + 1, min) : end;
        return lets.wrap(For::make(op->name, min, simplify(stop - min), op->for_type, op->partition_policy,
                                   op->device_api, mutate(op->body)));
    }

    const Scratch &scratch;
    Scope<Interval> by_thread;
};

}  // namespace

Stmt trim_loops(const Stmt &launch) {
    const Scratch scratch = scratch_of(launch);
    return TrimLoops(scratch).mutate(launch);
}

}  // namespace spillway::lowering
