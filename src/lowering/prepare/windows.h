#ifndef SPILLWAY_LOWERING_PREPARE_WINDOWS_H
#define SPILLWAY_LOWERING_PREPARE_WINDOWS_H

/** \file
 * A Func that is stored outside the loop it is computed in *slides*: each iteration computes only the points that
 * earlier ones did not. Halide 21 gets such sliding windows wrong in three ways, which this step finds and avoids.
 *
 * 1. To fill a window, Halide starts the loop early, at the top of an interval that it solves for. It does not check
 *    that the interval is not empty. It can be where the window stands still for a while, as behind a clamp.
 * 2. A window may compute points again that it has kept from before: in the tail of a split, or where an inner
 *    loop moves it too. A producer inside the loop may no longer have their values, and garbage then replaces them.
 * 3. Where windows share a loop but are stored at different levels, a producer may be slid before its consumer, and is
 *    then not ready for the consumer's early start.
 *
 * A tail gets a guard where that is safe. Any other such Func is stored where it is computed, which gives the same
 * values with more work.
 */

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** Returns the Funcs that no longer slide. */
std::set<std::string> stop_unsound_windows(const std::vector<Function> &outputs);

}  // namespace spillway::lowering

#endif
