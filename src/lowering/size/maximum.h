#ifndef SPILLWAY_LOWERING_SIZE_MAXIMUM_H
#define SPILLWAY_LOWERING_SIZE_MAXIMUM_H

/** \file
 * Finds the largest value that an expression takes over the loops around it. Interval analysis removes one loop at a
 * time, which is exact while the expression only rises or only falls along that loop. Where it is not exact, the result
 * also has the rest of the problem, so that the caller can measure it at run time instead of trusting a loose bound.
 */

#include <optional>

#include "lowering/ir/context.h"

namespace spillway::lowering {

struct Maximum {
    /** An upper bound that can be evaluated outside the loops and reads no memory. May be undefined. */
    Expr bound;
    /** Set unless the bound is tight: what is left to evaluate at every iteration. */
    std::optional<Probe> remainder;
    /** The loops that the value varies with. */
    std::set<std::string> loops;
    /** The remainder still has loops that were to be approximated, so evaluating it is expensive. */
    bool is_costly = false;
};

enum class Needs { Bound, RemainderOrBound };

/** Eliminates loops from the inside out, for as long as that loses nothing. The loops inside
 * `approximate_within` are always eliminated. The value must not depend on scratch. */
Maximum maximize(const Probe &probe, const Enclosure *approximate_within = nullptr, Needs needs = Needs::Bound);

/** The same for a product of extents. Bounding each by itself is simpler and tighter, since
 * interval analysis doesn't know that extents are never negative. */
Maximum maximize_volume(const Probe &probe);

/** A value that the probe does take, from the first, middle and last iterations. Undefined if
 * evaluating it reads memory. */
Expr sample(const Probe &probe);

/** The same value as a 64-bit one whose products don't overflow. `host` holds the lets around it. */
Expr widen(const Expr &value, const Context &host);

}  // namespace spillway::lowering

#endif
