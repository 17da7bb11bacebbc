#ifndef SPILLWAY_LOWERING_CAPTURE_CROSSTALK_H
#define SPILLWAY_LOWERING_CAPTURE_CROSSTALK_H

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

/** Halide gives every thread its own copy of a block's Register or Stack Func, so what one thread
 * stores, another never sees. False only if no element is touched by two threads, which can be shown
 * where the indices depend only on loops of constant extent. */
bool may_have_crosstalk(const Allocation &allocation, const Kernel &kernel);

}  // namespace spillway::lowering

#endif
