#ifndef SPILLWAY_LOWERING_RAGGED_LENGTHS_H
#define SPILLWAY_LOWERING_RAGGED_LENGTHS_H

/** \file
 * The part of the `ragged` step that runs in the pass, once Halide has inferred its bounds. It finds the markers
 * (markers.h) in a launch, and makes each ragged Func's storage as long as its longest row, which is measured before
 * the launch. Measuring has a cost, so small Funcs keep the size that Halide inferred, as do those that would not
 * shrink.
 */

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

/** The longest row along one axis. Until it is measured, it is its `bound`, which no storage is as long as. */
struct Length {
    std::string func;
    Size size;
    /** From the Func's set_estimate; may be undefined. */
    Expr estimate;
};

struct Lengths {
    std::vector<Length> to_measure;
    /** Whether the launch is large enough to repay that. */
    Expr are_wanted = const_false();
    /** The extents and counts that the launch derives from the measured lengths. */
    Bindings lets;

    /** The context in which to plan the launch, with estimates for what will be measured. */
    Context estimated(Context host) const;
};

/** The Funcs whose lengths can't be measured, since Halide has moved one out of the Func's own allocation. */
std::set<std::string> funcs_with_stray_lengths(const Stmt &pipeline);

/** Replaces the markers in a launch, and trims its loops. The Funcs in `unmeasured` keep the size that Halide inferred,
 * as does a thread's unmarked Func of at most a constant `private_bytes`. */
Stmt resolve_lengths(const For *launch, const Context &host, const Marks &marks,
                     const std::set<std::string> &unmeasured, int64_t private_bytes, Lengths &lengths);

/** Replaces the markers that are in no launch. Their Funcs keep the size that Halide inferred. */
Stmt resolve_other_lengths(const Stmt &pipeline, const Marks &marks);

}  // namespace spillway::lowering

#endif
