#ifndef SPILLWAY_LOWERING_RAGGED_RAGGED_H
#define SPILLWAY_LOWERING_RAGGED_RAGGED_H

/** \file
 * The step that computes and stores a Func only as far as the length that is loaded for each of its rows.
 */

#include "lowering/ir/ir.h"
#include "lowering/prepare/carrier.h"
#include "lowering/prepare/loop_nest.h"
#include "lowering/ragged/reach.h"

namespace spillway::lowering {

// Goes from consumers to producers, and rewrites each Func that rows.h proves ragged, and whose schedule allows it.
// A consumer's new predicate is then what makes its producers ragged.

/** `placed` are the Funcs whose storage we place. Returns what there is to say of each Func. If any is shortened,
 * the pipeline's LoopNest no longer holds. */
std::map<std::string, Raggedness> shorten_ragged_funcs(const std::vector<Function> &outputs,
                                                       const std::set<std::string> &placed);

/** Ends each serial loop of a launch at the loaded length past which its body does nothing. Halide does so only
 * for scalar stores, and for lengths that are inputs. A loop with a barrier ends at its threads' greatest length. */
Stmt trim_loops(const Stmt &launch);

// Words for `explain` about a Func whose reads were not proved to stop at a length. Nothing here changes a pipeline, so
// it may guess at what the author meant.

/** Empty unless some read looks as if it was meant to stop at a length. */
std::string find_obstacle(const std::vector<Reach> &reaches, Symbols &symbols);

}  // namespace spillway::lowering

#endif
