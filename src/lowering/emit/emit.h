#ifndef SPILLWAY_LOWERING_EMIT_EMIT_H
#define SPILLWAY_LOWERING_EMIT_EMIT_H

/** \file
 * The `emit` step, which turns a plan into IR: the kernel or parallel loop itself, and the host code that sizes its
 * pool and launches it. The last two functions here apply to the whole pipeline, before its launches are rewritten.
 */

#include "lowering/capture/tasks.h"
#include "lowering/plan/launch_record.h"
#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

/** Returns host code that measures the kernel's sizes, picks its threads and a version, takes a pool for it and
 * launches it. */
Stmt emit_kernel(const Kernel &kernel, const LaunchRecord &record);

/** Moves the Global allocations of a CPU parallel loop into a pool.
 *
 *     parallel (i, n)            parallel (slot, slots)
 *       allocate f         ->      while ((i = next task) < n)
 *       body                         let f = pool + slot * slot_bytes + offset
 *                                    body
 *
 * A slice belongs to a task and not to a thread, since a thread that waits for a nested loop runs
 * other tasks meanwhile. A nested loop's slots lie within the slot of the loop around it. */
Stmt emit_tasks(const Tasks &tasks, const LaunchRecord &record);

/** Emits a kernel for an API that we have no driver for, with its Funcs where Halide would put them: in shared memory,
 * or in a buffer with a slice for every block. It calls nothing in our runtime. This is needed because `enable` can't
 * know the target, and so has already taken those Funcs away from Halide. */
Stmt emit_as_stock_halide(const Kernel &kernel, const LaunchRecord &record);

/** Makes the host's work conditional, so that query_workspace does none of it. Kernels and pooled
 * loops are left alone: they skip themselves, once they have sized their pools. */
Stmt skip_work_in_queries(const Stmt &pipeline, const Marks &marks);

/** Takes out of Halide's profile the heap and stack that it counts for Funcs that a host pool holds. */
Stmt unprofile_pooled_funcs(const Stmt &pipeline, const Marks &marks);

}  // namespace spillway::lowering

#endif
