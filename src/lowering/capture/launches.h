#ifndef SPILLWAY_LOWERING_CAPTURE_LAUNCHES_H
#define SPILLWAY_LOWERING_CAPTURE_LAUNCHES_H

/** \file
 * Finds the launches of a pipeline: its GPU kernels, and its outermost parallel loops that need a pool. Each is handed
 * to a callback with the host code that encloses it, since that defines the variables in its sizes.
 */

#include <functional>

#include "lowering/ir/context.h"
#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

/** The part of the budget and of the workspace that one parallel loop may use: part `index` of `count` equal ones. The
 * loops of different async stages can run at the same time, so each such stage gets a part of its own. */
struct Share {
    int index = 0;
    int count = 1;
};

/** Each replaces a launch, given the host's code around it, by what `rewrite` returns. */
// @{
Stmt rewrite_kernels(const Stmt &pipeline, const std::function<Stmt(const For *, const Context &)> &rewrite);
Stmt rewrite_pooled_loops(const Stmt &pipeline, const Marks &marks,
                          const std::function<Stmt(const For *, const Context &, Share)> &rewrite);
// @}

bool is_on_host(const For *loop);

/** Whether this allocation goes to a host pool, if it is in a parallel loop. */
bool is_pooled_on_host(const Marks &marks, const Allocate *allocation);

/** Whether this is a parallel loop of the host with such an allocation in it. */
bool is_pooled_loop(const Marks &marks, const For *loop);

}  // namespace spillway::lowering

#endif
