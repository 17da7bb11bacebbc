#ifndef SPILLWAY_LOWERING_RAGGED_TRIM_LOOPS_H
#define SPILLWAY_LOWERING_RAGGED_TRIM_LOOPS_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Ends each serial loop of a launch at the loaded length past which its body does nothing. Halide does so only
 * for scalar stores, and for lengths that are inputs. A loop with a barrier ends at its threads' greatest length. */
Stmt trim_loops(const Stmt &launch);

}  // namespace spillway::lowering

#endif
