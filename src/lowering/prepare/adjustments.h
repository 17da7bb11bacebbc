#ifndef SPILLWAY_LOWERING_PREPARE_ADJUSTMENTS_H
#define SPILLWAY_LOWERING_PREPARE_ADJUSTMENTS_H

/** \file
 * Changes to a schedule that don't change the values that it computes. An allocation that Spillway places must belong
 * to exactly one kind of owner: a block, a thread or a task. Some schedules would share storage in another way, and
 * these functions turn them into ones that don't.
 */

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** Moves a Func's storage inside any parallel loop that it is computed in, because Halide rejects storage that parallel
 * iterations would share. Returns whether it moved. */
bool move_storage_inside_parallel_loops(LoopNest &nest, Function &func);

/** Cancels a Func's hoist_storage. Scratch that we place is set aside once for the whole launch, so hoisting it gains
 * nothing, and Halide fails on a hoisting level that also names a loop where the Func is not used. */
void drop_hoisting(Function &func);

/** Cancels the ring_buffer of a Func in a kernel. Nothing there runs ahead of its reader, so the ring's other buffers
 * would lie idle. It would also keep the Func's size from being hidden, since its last stride is made of that size. */
void drop_idle_ring_buffer(LoopNest &nest, Function &func);

/** On CUDA, Halide stripes over the warp every allocation outside a gpu_lanes loop but shared
 * memory. So a kernel that pools one runs its lanes as threads, as does one whose warps may share a
 * private Func, or that has a Func in `unstriped`. Returns the kernels that keep their lanes. */
std::set<const Dim *> resolve_lanes(LoopNest &nest, const std::set<std::string> &unstriped);

/** Whether the lanes of a warp share this Func, which has no store_in. Halide stripes it over their registers if its
 * size is fixed. Otherwise it gives each lane a copy in Heap, and they never see each other's values. */
bool is_shared_by_lanes(LoopNest &nest, const Function &func);

/** Halide puts no barrier inside a thread loop, so threads can't share storage that is made in one.
 * Making that loop serial turns it into storage of the block, which the rows take turns at. */
void serialize_rows_of_threads(LoopNest &nest, const Function &func);

}  // namespace spillway::lowering

#endif
