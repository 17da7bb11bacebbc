#ifndef SPILLWAY_LOWERING_SIZE_SIZES_H
#define SPILLWAY_LOWERING_SIZE_SIZES_H

/** \file
 * The step that finds the most that each allocation needs, over all blocks, threads and loop iterations.
 */

#include "lowering/ir/ir.h"
#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** Works out the Size of each Func's allocation, in closed form where there is one. `host` encloses the launch. */
void find_sizes(std::vector<Allocation> &allocations, const Scratch &scratch, const Context &host);

/** Whether a bound is near enough to a value that is reached to be used in place of the maximum. */
Expr is_close(const Expr &bound, const Expr &reached);

/** Halide's bounds on an allocation may add up loaded values, and wrap. It then allocates the more, but our sizes are
 * for the true bounds. So this has a launch's body compute those in 64 bits. */
Stmt with_exact_bounds(const Stmt &body);

/** An equal expression, with sums pushed inside min and max so that `variable` cancels where it can.
 * Interval analysis of it sees, for one, that a clamped window is no wider than the window:
 *
 *     min(x + 9, w) - max(x, 0)  ->  min(min(9, x + 9), min(w - x, w))
 */
Expr cancel_through_clamps(const Expr &e, const std::string &variable);

}  // namespace spillway::lowering

#endif
