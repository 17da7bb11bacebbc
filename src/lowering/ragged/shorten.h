#ifndef SPILLWAY_LOWERING_RAGGED_SHORTEN_H
#define SPILLWAY_LOWERING_RAGGED_SHORTEN_H

/** \file
 * Rewrites the definitions of ragged Funcs, so that each row starts at 0 and is computed only to its length.
 *
 *     f(x) = g(x)                                   f(x, y) = g(x + p(y)), where x < n(y)
 *     s(y) += f(p(y) + r), where r < n(y)     ->    s(y) += f(r, y), where r < n(y)
 */

#include "lowering/prepare/carrier.h"
#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** `placed` are the Funcs whose storage we place. Returns what there is to say of each Func. If any is shortened,
 * the pipeline's LoopNest no longer holds. */
std::map<std::string, Raggedness> shorten_ragged_funcs(const std::vector<Function> &outputs,
                                                       const std::set<std::string> &placed);

}  // namespace spillway::lowering

#endif
