#include "lowering/ragged/span.h"

#include "lowering/ragged/markers.h"
#include "lowering/ragged/reads.h"

namespace spillway::lowering {
namespace {

/** Enough for `i <= j && j < n`. */
constexpr int longest_chain_of_facts = 2;

/** A modest expression can add up this many such products in 64 bits. */
constexpr int64_t largest_product = int64_t{1} << 48;

/** Two evaluations of it need not agree: floats may be rounded differently, and an extern may return anything. */
bool is_fickle(const Expr &e) {
    return has_floats(e) || contains<Call>(e, [](const Call *op) { return op->call_type == Call::Extern; });
}

/** Undefined unless both are defined. */
template<typename Op>
Expr combine(const Expr &a, const Expr &b) {
    return a.defined() && b.defined() ? Op::make(a, b) : Expr();
}

Expr looser(const Expr &a, const Expr &b, Direction direction) {
    return direction == Direction::Upper ? combine<Max>(a, b) : combine<Min>(a, b);
}

Expr tighter(const Expr &a, const Expr &b, Direction direction) {
    return !a.defined() ? b : !b.defined() ? a : direction == Direction::Upper ? min(a, b) : max(a, b);
}

Direction opposite(Direction direction) {
    return direction == Direction::Upper ? Direction::Lower : Direction::Upper;
}

Expr tidy(const Expr &e) {
    const Expr simple = e.defined() && is_modest(e) ? simplify(e) : Expr();
    return simple.defined() && !has_overflow(simple) ? simple : Expr();
}

template<typename Op>
bool operands_of(const Expr &e, Expr &a, Expr &b) {
    const Op *op = e.as<Op>();
    if (op != nullptr) {
        a = op->a;
        b = op->b;
    }
    return op != nullptr;
}

}  // namespace

void Span::include(const Span &other) {
    *this = {tidy(combine<Min>(start, other.start)), tidy(combine<Max>(end, other.end))};
}

bool is_repeatable(const Call *intrinsic) {
    return intrinsic->is_intrinsic({Call::bitwise_and, Call::bitwise_or, Call::bitwise_xor, Call::bitwise_not,
                                    Call::shift_left, Call::shift_right, Call::abs, Call::absd, Call::saturating_cast,
                                    Call::saturating_add, Call::saturating_sub});
}

bool Symbols::holds_still(const Expr &e) const {
    const auto may_change = [&](const Call *op) { return is_load(op) ? !is_steady_load(op) : !is_repeatable(op); };
    return !is_fickle(e) && !contains<Variable>(e, std::not_fn(is_steady_variable)) && !contains<Call>(e, may_change);
}

Expr Symbols::symbol_for(const Expr &steady) {
    Expr &symbol = symbols[steady];
    if (!symbol.defined()) {
        const std::string name = fresh_name("symbol");
        symbol = Variable::make(Int(64), name);
        meanings[name] = int64(steady);
    }
    return symbol;
}

Expr Symbols::reveal(const Expr &e) const {
    return substitute(meanings, e);
}

ExprSet Symbols::loads_behind(const Expr &e) const {
    ExprSet loads;
    for_each_node<Call>(e.defined() ? reveal(e) : 0, [&](const Call *op) {
        if (is_load(op)) {
            loads.insert(op);
        }
    });
    return loads;
}

Expr Facts::translate(const Expr &e) {
    if (const Cast *op = e.as<Cast>(); op != nullptr && op->type.can_represent(op->value.type())) {
        return translate(op->value);
    }
    if (const std::optional<int64_t> value = as_const_int(e); value && Int(32).can_represent(*value)) {
        return int64(*value);
    }
    // Narrower and unsigned arithmetic wraps.
    if (Expr arithmetic = e.type().is_int() && e.type().bits() >= 32 ? translate_arithmetic(e) : Expr();
        arithmetic.defined()) {
        return arithmetic;
    }
    return e.type().bits() <= 32 && symbols.holds_still(e) ? symbols.symbol_for(e) : unknown(e);
}

/** Undefined unless `e` is of a form that bound_by_parts knows. */
Expr Facts::translate_arithmetic(const Expr &e) {
    if (const Call *op = e.as<Call>()) {
        if (op->is_intrinsic({Call::promise_clamped, Call::unsafe_promise_clamped})) {
            return max(min(translate(op->args[0]), translate(op->args[2])), translate(op->args[1]));
        }
        return is_limit_marker(op) ? translate(op->args[0]) : Expr();
    }
    Expr a;
    Expr b;
    if (operands_of<Add>(e, a, b) || operands_of<Sub>(e, a, b)) {
        return e.as<Add>() != nullptr ? translate(a) + translate(b) : translate(a) - translate(b);
    }
    if (operands_of<Min>(e, a, b) || operands_of<Max>(e, a, b)) {
        return e.as<Min>() != nullptr ? min(translate(a), translate(b)) : max(translate(a), translate(b));
    }
    if (operands_of<Mul>(e, a, b) && (is_const(a) || is_const(b))) {
        return is_const(b) ? translate(a) * translate(b) : translate(b) * translate(a);
    }
    if (operands_of<Div>(e, a, b) && is_const(b)) {
        return translate(a) / translate(b);
    }
    if (symbols.holds_still(e)) {
        return {};
    }
    if (operands_of<Mod>(e, a, b)) {
        return translate(a) % translate(b);
    }
    const Select *op = e.as<Select>();
    return op == nullptr ? Expr()
                         : select(unknown(op->condition) != 0, translate(op->true_value), translate(op->false_value));
}

/** A variable that sweeps. Equal expressions get the same one, so that a condition on one tells of the other. */
Expr Facts::unknown(const Expr &e) {
    Expr &variable = unknowns[e];
    if (!variable.defined() || is_fickle(e)) {
        const std::string name = fresh_name("swept");
        variable = Variable::make(Int(64), name);
        if (e.type().is_int_or_uint() && e.type().bits() < 32) {
            ranges[name] = {simplify(int64(e.type().min())), simplify(int64(e.type().max()) + 1)};
        }
    }
    return variable;
}

void Facts::assume(const Expr &condition) {
    for (const Expr &term : terms_of(condition)) {
        const Not *negation = term.as<Not>();
        const Expr &test = negation != nullptr ? negation->a : term;
        Expr low;
        Expr high;
        const bool is_strict = operands_of<LT>(test, low, high) || operands_of<GT>(test, high, low);
        const bool is_order = is_strict || operands_of<LE>(test, low, high) || operands_of<GE>(test, high, low);
        const bool is_equal = negation != nullptr ? operands_of<NE>(test, low, high) : operands_of<EQ>(test, low, high);
        if (negation != nullptr && test.as<Not>() != nullptr) {
            assume(test.as<Not>()->a);
        } else if ((is_order || is_equal) && low.type().is_int_or_uint()) {
            const Expr gap = translate(high) - translate(low) - (is_strict ? 1 : 0);
            slacks.push_back(negation != nullptr && is_order ? -1 - gap : gap);
            if (is_equal) {
                slacks.push_back(-gap);
            }
        }
    }
}

void Facts::assume_range(const std::string &variable, const Expr &min, const Expr &extent) {
    // Halide has no trouble with a range that is loaded, so it is no reason to call a Func ragged.
    const Expr swept = translate(Variable::make(Int(32), variable));
    if (!swept_in(swept).empty() && !contains<Call>(min + extent) && symbols.holds_still(min + extent)) {
        ranges[swept.as<Variable>()->name] = {translate(min), translate(min) + translate(extent)};
    }
}

Span Facts::span_of(const Expr &index) {
    const Expr translated = translate(index);
    const auto side = [&](Direction direction, int past) {
        const Expr found = tidy(combine<Add>(bound(translated, direction, longest_chain_of_facts), int64(past)));
        const auto may_overflow = [&](const Mul *op) {
            return !has_magnitude_below(symbols.reveal(op), largest_product);
        };
        return found.defined() && !contains<Mul>(found, may_overflow) ? found : Expr();
    };
    return {side(Direction::Lower, 0), side(Direction::Upper, 1)};
}

bool Facts::is_ordered(const Expr &low, const Expr &high) {
    const Expr gap = tidy(translate(high) - translate(low));
    const Expr least = gap.defined() ? tidy(bound(gap, Direction::Lower, longest_chain_of_facts)) : Expr();
    return least.defined() && can_prove(least >= 0);
}

std::set<std::string> Facts::swept_in(const Expr &e) const {
    std::set<std::string> names;
    for_each_node<Variable>(e, [&](const Variable *op) {
        if (!symbols.is_symbol(op->name)) {
            names.insert(op->name);
        }
    });
    return names;
}

Expr Facts::bound(const Expr &e, Direction direction, int most_facts) const {
    const std::set<std::string> swept = swept_in(e);
    if (swept.empty()) {
        return e;
    }
    const auto shares_variables = [&](const Expr &other) {
        return contains<Variable>(other, [&](const Variable *op) { return swept.count(op->name) != 0; });
    };
    Expr best = bound_by_parts(e, direction, most_facts);
    for (const Expr &slack : slacks) {
        const Expr rest = most_facts > 0 && shares_variables(slack)
                              ? tidy(direction == Direction::Upper ? e + slack : e - slack)
                              : Expr();
        if (rest.defined() && !shares_variables(rest)) {
            best = tighter(best, bound(rest, direction, most_facts - 1), direction);
        }
    }
    return tidy(best);
}

Expr Facts::bound_by_parts(const Expr &e, Direction direction, int most_facts) const {
    const auto same = [&](const Expr &part) { return bound(part, direction, most_facts); };
    const auto other = [&](const Expr &part) { return bound(part, opposite(direction), most_facts); };
    const bool is_upper = direction == Direction::Upper;
    Expr a;
    Expr b;
    if (const Variable *op = e.as<Variable>(); op != nullptr && ranges.count(op->name) != 0) {
        return is_upper ? ranges.at(op->name).end - 1 : ranges.at(op->name).start;
    }
    if (operands_of<Add>(e, a, b) || operands_of<Sub>(e, a, b)) {
        return e.as<Add>() != nullptr ? combine<Add>(same(a), same(b)) : combine<Sub>(same(a), other(b));
    }
    if (operands_of<Min>(e, a, b) || operands_of<Max>(e, a, b)) {
        const bool is_either_enough = (e.as<Min>() != nullptr) == is_upper;
        return is_either_enough ? tighter(same(a), same(b), direction) : looser(same(a), same(b), direction);
    }
    if ((operands_of<Mul>(e, a, b) || operands_of<Div>(e, a, b)) && is_const(b)) {
        const Expr part = is_negative_const(b) ? other(a) : same(a);
        return e.as<Mul>() != nullptr ? combine<Mul>(part, b) : combine<Div>(part, b);
    }
    if (operands_of<Mod>(e, a, b)) {
        // Halide's remainder is below the divisor's magnitude and never negative. By 0, it is 0.
        const Expr magnitude = is_upper ? combine<Max>(same(b), combine<Sub>(int64(0), other(b))) : int64(0);
        return magnitude.defined() ? max(magnitude - 1, 0) : Expr();
    }
    const Select *op = e.as<Select>();
    return op != nullptr ? looser(same(op->true_value), same(op->false_value), direction) : Expr();
}

}  // namespace spillway::lowering
