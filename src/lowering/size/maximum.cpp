#include "lowering/size/maximum.h"

#include <algorithm>

#include "lowering/size/sizes.h"

namespace spillway::lowering {
namespace {

using Kind = Enclosure::Kind;

/** How an expression moves as one variable rises, if its other factors are positive, as extents and
 * strides are. Interval analysis is always safe; it is tight unless the trend is Mixed. */
enum class Trend { Flat, Rising, Falling, Mixed };

Trend flip(Trend trend) {
    return trend == Trend::Rising ? Trend::Falling : trend == Trend::Falling ? Trend::Rising : trend;
}

Trend combine(Trend a, Trend b) {
    return a == Trend::Flat || a == b ? b : b == Trend::Flat ? a : Trend::Mixed;
}

/** Interval analysis guards a product with these. */
bool is_sign_test(const Expr &condition) {
    const auto against_zero = [](const auto *op) { return op && (is_const_zero(op->a) || is_const_zero(op->b)); };
    return against_zero(condition.as<LE>()) || against_zero(condition.as<LT>());
}

/** `moving` holds the trend of each variable that is not Flat. */
Trend trend_of(const Expr &e, Scope<Trend> &moving) {
    const auto of = [&](const Expr &part) { return trend_of(part, moving); };
    const auto scaled = [&](const Expr &a, const Expr &b) {
        return is_negative_const(b) ? flip(of(a)) : combine(of(a), of(b));
    };
    if (const auto *op = e.as<Variable>()) {
        return moving.contains(op->name) ? moving.get(op->name) : Trend::Flat;
    }
    if (const auto *op = e.as<Cast>(); op != nullptr && op->type.can_represent(op->value.type())) {
        return of(op->value);
    }
    if (const auto *op = e.as<Add>()) {
        return combine(of(op->a), of(op->b));
    }
    if (const auto *op = e.as<Sub>()) {
        return combine(of(op->a), flip(of(op->b)));
    }
    if (const auto *op = e.as<Min>()) {
        return combine(of(op->a), of(op->b));
    }
    if (const auto *op = e.as<Max>()) {
        return combine(of(op->a), of(op->b));
    }
    if (const auto *op = e.as<Mul>()) {
        return scaled(op->a, op->b);
    }
    if (const auto *op = e.as<Div>(); op != nullptr && !expr_uses_vars(op->b, moving)) {
        return scaled(op->a, op->b);
    }
    if (const auto *op = e.as<Select>();
        op != nullptr && (is_sign_test(op->condition) || !expr_uses_vars(op->condition, moving))) {
        return combine(of(op->true_value), of(op->false_value));
    }
    if (const auto *op = e.as<Let>()) {
        const Trend value = of(op->value);
        const ScopedBinding<Trend> binding(value != Trend::Flat, moving, op->name, value);
        return of(op->body);
    }
    return expr_uses_vars(e, moving) ? Trend::Mixed : Trend::Flat;
}

bool bounds_are_tight(const Expr &e, const std::string &variable) {
    Scope<Trend> moving;
    moving.push(variable, Trend::Rising);
    return trend_of(e, moving) != Trend::Mixed;
}

/** Interval analysis can multiply an expression's size at every loop, so it stops at this many variables. */
constexpr int most_variables = 120;

/** Counts the uses of one variable, or of all if it is empty, up to one more than most_variables. */
int count_uses(const Expr &e, const std::string &variable = "") {
    class Counter : public IRMutator {
    public:
        explicit Counter(const std::string &counted) : name(counted) {}

        using IRMutator::mutate;
        Expr mutate(const Expr &node) override {
            const Variable *op = node.as<Variable>();
            uses += op != nullptr && (name.empty() || op->name == name) ? 1 : 0;
            return uses > most_variables ? node : IRMutator::mutate(node);
        }

        int uses = 0;

    private:
        const std::string &name;
    } counter(variable);
    counter.mutate(e);
    return counter.uses;
}

/** Substituting lets terms cancel, but a chain of lets can grow exponentially. */
Expr close_over(const Expr &e, const std::string &name, const Expr &value) {
    const int uses = count_uses(e, name);
    if (uses == 0) {
        return e;
    }
    return uses * count_uses(value) <= most_variables ? simplify(substitute(name, value, e))
                                                      : Let::make(name, value, e);
}

bool reads_memory(const Expr &e) {
    return contains<Load>(e) || !is_pure(e);
}

Expr upper_bound(const Expr &e, const Scope<Interval> &ranges) {
    const Interval bounds = bounds_of_expr_in_scope(e, ranges);
    if (!bounds.has_upper_bound()) {
        return {};
    }
    return simplify(count_uses(bounds.max) > most_variables ? common_subexpression_elimination(bounds.max)
                                                            : bounds.max);
}

/** Of two bounds, either of which may be undefined. */
Expr lesser(const Expr &a, const Expr &b) {
    return a.defined() && b.defined() ? simplify(min(a, b)) : a.defined() ? a : b;
}

class Elimination {
public:
    explicit Elimination(const Expr &start) : value(simplify(start)) {}

    void leave(const Context &at, bool approximate) {
        if (at->kind == Kind::Guard) {
            guards.push_back(at->value);
        } else if (at->kind == Kind::Let) {
            leave_let(at);
        } else if (at->kind == Kind::Loop) {
            leave_loop(at, approximate);
        } else if (at->kind == Kind::Effect && value.defined() && contains<Load>(value)) {
            stop_at(at);
        }
    }

    Maximum finish() {
        if (value.defined() && reads_memory(value)) {
            stop_at(nullptr);
            value = find_constant_bound(value, Direction::Upper);
        }
        return {value, remainder, loops, false};
    }

    std::optional<Probe> remainder;
    std::set<std::string> loops;
    bool too_intricate = false;

private:
    void stop_at(Context at) {
        if (!remainder) {
            for (const Expr &guard : reverse_view(guards)) {
                at = with_guard(at, guard);
            }
            remainder = Probe{value, at};
        }
    }

    void leave_let(const Context &let) {
        if (!is_pure(let->value)) {
            drop_guards_on(let->name);
            if (value.defined() && expr_uses_var(value, let->name)) {
                stop_at(let);
                value = Expr();
            }
            return;
        }
        if (value.defined()) {
            value = close_over(value, let->name, let->value);
        }
        for (Expr &guard : guards) {
            guard = close_over(guard, let->name, let->value);
        }
    }

    void leave_loop(const Context &loop, bool approximate) {
        if (value.defined() && expr_uses_var(value, loop->name) && count_uses(value) > most_variables) {
            stop_at(loop);
            too_intricate = true;
            value = find_constant_bound(value, Direction::Upper);
        }
        if (value.defined() && expr_uses_var(value, loop->name)) {
            loops.insert(loop->name);
            Scope<Interval> range;
            range.push(loop->name, guarded_range(*loop));
            Expr bound = upper_bound(value, range);
            if (!bound.defined() || !bounds_are_tight(value, loop->name)) {
                const Expr cancelled = cancel_through_clamps(value, loop->name);
                const Expr better = upper_bound(cancelled, range);
                if (better.defined() && bounds_are_tight(cancelled, loop->name)) {
                    bound = better;
                } else {
                    bound = lesser(lesser(bound, better), find_constant_bound(value, Direction::Upper));
                    if (!approximate || !bound.defined()) {
                        stop_at(loop);
                    }
                }
            }
            value = bound;
        }
        drop_guards_on(loop->name);
    }

    Interval guarded_range(const Enclosure &loop) const {
        Interval range(loop.value, loop.value + loop.extent - 1);
        for (const Expr &guard : guards) {
            if (expr_uses_var(guard, loop.name) && !contains<Load>(guard) && count_uses(guard) <= most_variables / 4) {
                const Interval allowed = solve_for_outer_interval(guard, loop.name);
                range = allowed.is_empty() ? range : Interval::make_intersection(range, allowed);
            }
        }
        return {simplify(range.min), simplify(range.max)};
    }

    void drop_guards_on(const std::string &name) {
        const auto uses_it = [&](const Expr &guard) { return expr_uses_var(guard, name); };
        guards.erase(std::remove_if(guards.begin(), guards.end(), uses_it), guards.end());
    }

    Expr value;                // undefined once it has no bound
    std::vector<Expr> guards;  // innermost first
};

std::vector<Expr> factors_of(const Expr &e) {
    std::vector<Expr> factors = {e};
    if (const auto *product = e.as<Mul>()) {
        factors = factors_of(product->a);
        const std::vector<Expr> more = factors_of(product->b);
        factors.insert(factors.end(), more.begin(), more.end());
    } else if (const auto *let = e.as<Let>()) {
        factors = factors_of(let->body);
        for (Expr &factor : factors) {
            factor = close_over(factor, let->name, let->value);
        }
    }
    return factors;
}

class Widen {
public:
    explicit Widen(const Context &lets) : host(lets) {}

    Expr operator()(const Expr &e) {
        Expr &known = widened[e];
        if (!known.defined()) {
            known = widen_node(e);
        }
        return known;
    }

private:
    template<typename Op>
    Expr both(const Expr &e) {
        const Op *op = e.as<Op>();
        return op != nullptr ? Op::make((*this)(op->a), (*this)(op->b)) : Expr();
    }

    /** A factor past 2^31 makes the size too large whatever its exact value. */
    Expr factor(const Expr &e, const Expr &other) {
        const Expr wide = (*this)(e);
        const bool may_be_large = contains<Mul>(wide, [](const Mul *op) { return !is_const(op->b); });
        return may_be_large && !is_const(other) ? clamp(wide, int64(INT32_MIN), int64(int64_t{INT32_MAX} + 1)) : wide;
    }

    Expr widen_node(const Expr &e) {
        if (!e.type().is_int() || e.type().bits() < 32) {
            return int64(e);
        }
        if (const auto *op = e.as<Mul>()) {
            return factor(op->a, op->b) * factor(op->b, op->a);
        }
        if (const auto *op = e.as<Select>()) {
            return select(op->condition, (*this)(op->true_value), (*this)(op->false_value));
        }
        if (const auto *op = e.as<Cast>(); op != nullptr && op->type.can_represent(op->value.type())) {
            return (*this)(op->value);
        }
        if (const auto *op = e.as<Variable>()) {
            // Halide hoists a product of extents into a 32-bit let, where it can overflow unseen.
            for (const Enclosure *at = host.get(); at != nullptr; at = at->outer.get()) {
                if (at->kind == Kind::Let && at->name == op->name && at->value.as<Mul>() != nullptr &&
                    !reads_memory(at->value)) {
                    return (*this)(at->value);
                }
            }
        }
        for (const Expr &wide : {both<Add>(e), both<Sub>(e), both<Min>(e), both<Max>(e), both<Div>(e)}) {
            if (wide.defined()) {
                return wide;
            }
        }
        return int64(e);
    }

    const Context &host;
    std::map<Expr, Expr, ExprCompare> widened;
};

}  // namespace

Maximum maximize(const Probe &probe, const Enclosure *approximate_within, Needs needs) {
    Elimination elimination(probe.value);
    for (Context at = probe.context; at != nullptr; at = at->outer) {
        if (at.get() == approximate_within) {
            approximate_within = nullptr;
        }
        elimination.leave(at, approximate_within != nullptr);
        if (needs == Needs::RemainderOrBound && elimination.remainder) {
            return {Expr(), elimination.remainder, elimination.loops,
                    elimination.too_intricate && approximate_within != nullptr};
        }
    }
    return elimination.finish();
}

Maximum maximize_volume(const Probe &probe) {
    Maximum volume{int64(1), std::nullopt, {}, false};
    Expr fixed = int64(1);
    for (const Expr &factor : factors_of(probe.value)) {
        if (is_negative_const(factor)) {
            return maximize(probe);  // the simplifier has flipped an extent's sign
        }
        const Maximum extent = maximize({factor, probe.context});
        if (!extent.bound.defined() || !volume.bound.defined()) {
            volume.bound = Expr();
        } else if (extent.loops.empty()) {
            fixed = fixed * int64(extent.bound);
        } else {
            volume.bound = volume.bound * int64(max(extent.bound, 0));
        }
        const size_t separate = volume.loops.size() + extent.loops.size();
        volume.loops.insert(extent.loops.begin(), extent.loops.end());
        if (extent.remainder || volume.loops.size() < separate) {
            volume.remainder = probe;  // two extents may peak at different iterations
        }
    }
    volume.bound = volume.bound.defined() ? volume.bound * fixed : Expr();
    return volume;
}

Expr sample(const Probe &probe) {
    Expr largest;
    for (int halves = 0; halves <= 2; halves++) {
        Expr value = probe.value;
        for (const Enclosure *at = probe.context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Kind::Guard) {
                value = select(at->value, value, make_zero(value.type()));
            } else if (at->kind == Kind::Let) {
                value = close_over(value, at->name, at->value);
            } else if (at->kind == Kind::Loop) {
                const Expr step = halves == 0 ? 0 : halves == 1 ? at->extent / 2 : at->extent - 1;
                value = close_over(value, at->name, at->value + step);
            }
            if (reads_memory(value)) {
                return {};
            }
        }
        largest = largest.defined() ? max(largest, value) : value;
    }
    return reads_memory(largest) ? Expr() : simplify(largest);
}

Expr widen(const Expr &value, const Context &host) {
    return common_subexpression_elimination(Widen(host)(substitute_in_all_lets(value)));
}

}  // namespace spillway::lowering
