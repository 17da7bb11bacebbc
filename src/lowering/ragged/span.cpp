#include "lowering/ragged/span.h"

#include "lowering/ragged/reads.h"

namespace spillway::lowering {
namespace {

/** What the conditions leave of a variable's range, whatever the others are. */
Interval narrowed(Interval range, const std::string &variable, const std::vector<Expr> &conditions,
                  const Scope<Interval> &ranges) {
    for (const Expr &condition : conditions) {
        if (!expr_uses_var(condition, variable)) {
            continue;
        }
        const Interval allowed = solve_for_outer_interval(simplify(condition), variable);
        if (!allowed.is_empty() && allowed.has_lower_bound()) {
            range.min = Interval::make_max(range.min, bounds_of_expr_in_scope(allowed.min, ranges).min);
        }
        if (!allowed.is_empty() && allowed.has_upper_bound()) {
            range.max = Interval::make_min(range.max, bounds_of_expr_in_scope(allowed.max, ranges).max);
        }
    }
    return range;
}

/** Floats need not round alike in the two places that would compute them. */
bool is_repeatable(const Expr &e) {
    const auto is_from_float = [](const auto *op) { return op->value.type().is_float(); };
    const auto compares_floats = [](const auto *op) { return op->a.type().is_float(); };
    return !contains<Call>(e, [](const Call *op) { return !op->is_intrinsic() || op->type.is_float(); }) &&
           !contains<Cast>(e, is_from_float) && !contains<Reinterpret>(e, is_from_float) &&
           !contains<LT>(e, compares_floats) && !contains<LE>(e, compares_floats) &&
           !contains<EQ>(e, compares_floats) && !contains<NE>(e, compares_floats);
}

/** The condition with `index` as the variable `whole`, even where its terms are mixed among others. */
Expr in_terms_of(const Expr &whole, const Expr &index, const Expr &condition, const Scope<Interval> &ranges) {
    const Expr plain = simplify(condition);
    const LT *below = plain.as<LT>();
    const LE *at_most = plain.as<LE>();
    const Expr low = below != nullptr ? below->a : at_most != nullptr ? at_most->a : Expr();
    if (low.defined() && low.type() == Int(32)) {
        const Expr room = below != nullptr ? below->b - 1 - low : at_most->b - low;
        if (const Expr last = simplify(room + index); !expr_uses_vars(last, ranges)) {
            return whole <= last;
        }
        if (const Expr first = simplify(index - room); !expr_uses_vars(first, ranges)) {
            return first <= whole;
        }
    }
    return substitute(index, whole, condition);
}

Expr tidy(const Expr &e) {
    const Expr simple = substitute_in_all_lets(simplify(e));
    return is_modest(simple) && is_repeatable(simple) ? simple : Expr();
}

}  // namespace

Expr Span::length() const {
    return simplify(max(end, start) - start);
}

bool Span::covers(const Span &other) const {
    return other.is_bounded() && can_prove(start <= other.start) && can_prove(other.end <= end);
}

void Span::include(const Span &other) {
    if (!is_bounded() || !other.is_bounded()) {
        *this = {};
    } else if (!covers(other)) {
        *this = other.covers(*this) ? other : Span{tidy(min(start, other.start)), tidy(max(end, other.end))};
    }
}

Expr SteadyLoads::hide(const Expr &e, const std::function<bool(const Call *)> &is_steady) {
    class Hide : public IRMutator {
    public:
        Hide(SteadyLoads &owner, const std::function<bool(const Call *)> &test) : steady(owner), is_steady(test) {}

    private:
        using IRMutator::visit;

        Expr visit(const Call *op) override {
            Expr visited = IRMutator::visit(op);
            if (!is_load(op) || !op->type.is_int_or_uint() || !is_steady(visited.as<Call>())) {
                return visited;
            }
            Expr &stand_in = steady.stand_ins[visited];
            if (!stand_in.defined()) {
                const std::string name = fresh_name("loaded");
                stand_in = Variable::make(op->type, name);
                steady.loads[name] = steady.reveal(visited);
            }
            return stand_in;
        }

        SteadyLoads &steady;
        const std::function<bool(const Call *)> &is_steady;
    };
    return Hide(*this, is_steady).mutate(e);
}

Expr SteadyLoads::reveal(const Expr &e) const {
    return substitute(loads, e);
}

std::set<std::string> SteadyLoads::used_by(const Expr &e) const {
    std::set<std::string> names;
    for_each_node<Variable>(e, [&](const Variable *op) {
        if (is_stand_in(op->name)) {
            names.insert(op->name);
        }
    });
    return names;
}

Span span_of(const Expr &index, const std::vector<Expr> &conditions, const Scope<Interval> &ranges) {
    Scope<Interval> allowed;
    for (auto each = ranges.cbegin(); each != ranges.cend(); ++each) {
        allowed.push(each.name(), expr_uses_var(index, each.name())
                                      ? narrowed(each.value(), each.name(), conditions, ranges)
                                      : each.value());
    }
    Interval reach = bounds_of_expr_in_scope(index, allowed);
    if (index.as<Variable>() == nullptr && !is_const(index)) {
        // A condition may be on the index as a whole.
        const std::string whole = fresh_name("index");
        std::vector<Expr> on_whole;
        on_whole.reserve(conditions.size());
        for (const Expr &condition : conditions) {
            on_whole.push_back(in_terms_of(Variable::make(Int(32), whole), index, condition, ranges));
        }
        reach = narrowed(reach, whole, on_whole, ranges);
    }
    return reach.is_bounded() ? Span{tidy(reach.min), tidy(reach.max + 1)} : Span();
}

}  // namespace spillway::lowering
