#ifndef SPILLWAY_LOWERING_SIZE_SIZES_H
#define SPILLWAY_LOWERING_SIZE_SIZES_H

/** \file
 * The `size` step, which finds the most elements that each allocation needs, over all blocks, threads and loop
 * iterations. Slots are equal and are sized before the launch, so each must hold the largest. Where interval analysis
 * gives a tight bound, the result is an expression for the host. Otherwise it is a list of probes to evaluate at run
 * time (emit/measure.h).
 */

#include "lowering/ir/ir.h"
#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** Works out the Size of each Func's allocation, in closed form where there is one. `host` encloses the launch. */
void find_sizes(std::vector<Allocation> &allocations, const Scratch &scratch, const Context &host);

/** Whether a bound is near enough to a value that is reached to be used in place of the maximum. */
Expr is_close(const Expr &bound, const Expr &reached);

/** Makes a launch's body compute the bounds of its allocations in 64 bits, where they depend on loads. Halide adds up
 * loaded values in 32 bits, and if that wraps it allocates a larger region to match. Our sizes are for the true bounds,
 * so the body must use those too. */
Stmt with_exact_bounds(const Stmt &body);

/** Returns an equal expression, with sums pushed inside min and max so that `variable` cancels where it can.
 * Interval analysis then sees, for example, that a clamped window is no wider than the window:
 *
 *     min(x + 9, w) - max(x, 0)  ->  min(min(9, x + 9), min(w - x, w))
 */
Expr cancel_through_clamps(const Expr &e, const std::string &variable);

}  // namespace spillway::lowering

#endif
