#ifndef SPILLWAY_LOWERING_RAGGED_RAGGED_H
#define SPILLWAY_LOWERING_RAGGED_RAGGED_H

/** \file
 * The `ragged` step. A Func is *ragged* if its consumers read each *row* of it only up to a length that is loaded from
 * memory. A row is the Func's points along one dimension, with its other coordinates fixed. If the row's start is
 * loaded too, as from CSR offsets, it is a *segment*.
 *
 * Halide's bounds inference takes a load for any value of its type, so it computes and stores such a Func up to its
 * declared bound. This step computes each row only to its own length, and sizes the storage for the longest. It
 * rewrites definitions before lowering, and then resolves the lengths in the pass (lengths.h).
 */

#include "lowering/ir/ir.h"
#include "lowering/prepare/carrier.h"
#include "lowering/prepare/loop_nest.h"
#include "lowering/ragged/reach.h"

namespace spillway::lowering {

/** Rewrites each Func that rows.h proves ragged, if its schedule allows. It goes from consumers to producers, because a
 * consumer's new predicate is what makes its producers ragged. `placed` are the Funcs whose storage we place. Returns
 * what became of each Func. If any is shortened, the pipeline's LoopNest must be built again. */
std::map<std::string, Raggedness> shorten_ragged_funcs(const std::vector<Function> &outputs,
                                                       const std::set<std::string> &placed);

/** Ends each serial loop of a launch at the loaded length past which its body does nothing. Halide does so only
 * for scalar stores, and for lengths that are inputs. A loop with a barrier ends at its threads' greatest length. */
Stmt trim_loops(const Stmt &launch);

/** Says, for `explain`, why a Func's reads were not proved to stop at a length. Empty unless some read looks as if it
 * was meant to. The answer changes no pipeline, so it may guess at what the author meant. */
std::string find_obstacle(const std::vector<Reach> &reaches, Symbols &symbols);

}  // namespace spillway::lowering

#endif
