#ifndef SPILLWAY_LOWERING_RAGGED_SPAN_H
#define SPILLWAY_LOWERING_RAGGED_SPAN_H

/** \file
 * The indices that one read can reach, where some loads are known to hold still while it sweeps them.
 */

#include <functional>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** From `start` up to, and not including, `end`. It is empty if `end` is not above `start`. */
struct Span {
    Expr start, end;

    bool is_bounded() const {
        return start.defined() && end.defined();
    }

    Expr length() const;
    bool covers(const Span &other) const;
    void include(const Span &other);
};

/** Stands variables in for loads, which Halide's simplifier and interval analysis treat as changing. */
class SteadyLoads {
public:
    /** Replaces the integer loads that `is_steady`, innermost first. */
    Expr hide(const Expr &e, const std::function<bool(const Call *)> &is_steady);
    Expr reveal(const Expr &e) const;

    /** The stand-ins in `e`. */
    std::set<std::string> used_by(const Expr &e) const;

    bool is_stand_in(const std::string &name) const {
        return loads.count(name) != 0;
    }

private:
    std::map<std::string, Expr> loads;
    std::map<Expr, Expr, IRDeepCompare> stand_ins;
};

/** The values of `index` while the conditions hold. The variables in `ranges` sweep, and all others hold still. */
Span span_of(const Expr &index, const std::vector<Expr> &conditions, const Scope<Interval> &ranges);

}  // namespace spillway::lowering

#endif
