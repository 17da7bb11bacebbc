#ifndef SPILLWAY_LOWERING_RAGGED_SHORTEN_H
#define SPILLWAY_LOWERING_RAGGED_SHORTEN_H

/** \file
 * Goes from consumers to producers, and rewrites each Func that rows.h proves ragged, and whose schedule allows it.
 * A consumer's new predicate is then what makes its producers ragged.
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
