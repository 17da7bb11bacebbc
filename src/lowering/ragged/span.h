#ifndef SPILLWAY_LOWERING_RAGGED_SPAN_H
#define SPILLWAY_LOWERING_RAGGED_SPAN_H

/** \file
 * Finds a read's *span*: the range of indices that it can reach within one row. Halide's own bounds would replace a
 * loaded length by the range of its type, so here a value that *holds still*, or is constant throughout the row, stays
 * a symbol. The variables that change within the row are said to be *swept*.
 *
 * Expressions are first translated into 64-bit arithmetic on symbols. Whatever is not plain integer arithmetic becomes
 * a symbol as a whole, so the simplifier never sees a float, and no sum of 32-bit values overflows. A bound then comes
 * from three rules, and from nothing else:
 *
 * 1. What holds still is its own bound, and a variable has its range.
 * 2. Sums, differences, min, max, select, %, and products and quotients by a constant follow interval arithmetic.
 * 3. Where `a <= b` holds, `e <= e + (b - a)` and `e - (b - a) <= e`. That is used if the variables of `e` cancel.
 */

#include <functional>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** From `start` up to, and not including, `end`. Either is undefined if there is no bound on that side. */
struct Span {
    Expr start, end;

    void include(const Span &other);
};

using ExprSet = std::set<Expr, IRDeepCompare>;

/** Whether it is known to do no harm, and to give the same value, when it is evaluated once more. */
bool is_repeatable(const Call *intrinsic);

/** Stands 64-bit variables in for the values that hold still. */
class Symbols {
public:
    /** These say which loads and variables hold still, if their arguments do. */
    Symbols(std::function<bool(const Call *)> of_load, std::function<bool(const Variable *)> of_variable)
        : is_steady_load(std::move(of_load)), is_steady_variable(std::move(of_variable)) {}

    /** Whether `e` has one value throughout a row, and can safely be evaluated once more, anywhere in that row. */
    bool holds_still(const Expr &e) const;

    /** Whether a load would hold still, if its arguments did. */
    bool is_steady(const Call *load) const {
        return is_steady_load(load);
    }

    Expr symbol_for(const Expr &steady);
    Expr reveal(const Expr &e) const;
    bool is_symbol(const std::string &name) const {
        return meanings.count(name) != 0;
    }

    /** The loads that the symbols in `e` make. `e` may be undefined. */
    ExprSet loads_behind(const Expr &e) const;

private:
    const std::function<bool(const Call *)> is_steady_load;
    const std::function<bool(const Variable *)> is_steady_variable;
    std::map<std::string, Expr> meanings;
    std::map<Expr, Expr, IRDeepCompare> symbols;
};

/** What is known at one read. */
class Facts {
public:
    explicit Facts(Symbols &steady) : symbols(steady) {}

    void assume(const Expr &condition);
    /** Assumes that a variable has `extent` values from `min`. */
    void assume_range(const std::string &variable, const Expr &min, const Expr &extent);

    /** The span of an index, in terms of symbols. */
    Span span_of(const Expr &index);

    /** Whether `low <= high`, at any values. */
    bool is_ordered(const Expr &low, const Expr &high);

private:
    Expr translate(const Expr &e);
    Expr translate_arithmetic(const Expr &e);
    Expr unknown(const Expr &e);
    std::set<std::string> swept_in(const Expr &e) const;
    Expr bound(const Expr &e, Direction direction, int most_facts) const;
    Expr bound_by_parts(const Expr &e, Direction direction, int most_facts) const;

    Symbols &symbols;
    std::vector<Expr> slacks;  // each is at least 0
    std::map<std::string, Span> ranges;
    std::map<Expr, Expr, IRDeepCompare> unknowns;
};

}  // namespace spillway::lowering

#endif
