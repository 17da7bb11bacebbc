#ifndef SPILLWAY_LOWERING_PREPARE_WINDOWS_H
#define SPILLWAY_LOWERING_PREPARE_WINDOWS_H

/** \file
 * Keeps Halide 21 from sliding a Func in the ways that it gets wrong. There are three.
 *
 * 1. To fill a window, Halide starts the loop early, at the top of an interval that it solves for. It does not check
 *    that the interval is not empty. It can be where the window stands still for a while, as behind a clamp.
 * 2. A window may compute points again that it has kept from before: along a second loop, or in the tail of a split.
 *    Producers that are computed inside the loop no longer have the values for those, and garbage replaces them.
 * 3. Where windows share a loop but are stored at different levels, a producer may be slid before its consumer, and is
 *    then not ready for the consumer's early start.
 *
 * Such a Func is stored where it is computed, which gives the same values with more work.
 */

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** Returns the Funcs that it changed. */
std::set<std::string> stop_unsound_windows(const std::vector<Function> &outputs);

}  // namespace spillway::lowering

#endif
