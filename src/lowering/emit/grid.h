#ifndef SPILLWAY_LOWERING_EMIT_GRID_H
#define SPILLWAY_LOWERING_EMIT_GRID_H

/** \file
 * Puts the loops over blocks and threads back around a kernel's body. A kernel that uses no pool keeps the grid that it
 * was scheduled with. One that does is launched with a physical block for each slot, which runs the scheduled, or
 * *virtual*, blocks one after another. That is what lets a slot be reused safely, whatever order the GPU runs blocks
 * in.
 */

#include "lowering/emit/rebase.h"
#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {

Stmt wrap_loops(const std::vector<GridLoop> &loops, DeviceAPI api, Stmt body);

/** One block: the kernel's threads, inside the shared memory that Halide placed. */
Stmt on_threads(const Kernel &kernel, const Stmt &body);

/** The name of a loop over the blocks of a one-dimensional grid, in the form that Halide requires. */
std::string block_loop_name(const std::string &hint);

/** Runs `body` for every `workers`-th block of the kernel's grid, from block number `worker`. */
Stmt stride_over_blocks(const Kernel &kernel, const Expr &worker, const Expr &workers, const Stmt &body);

/** The kernel on the grid that it was scheduled with. */
Stmt on_own_grid(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes);

/** The kernel on a physical block for each of the lease's slots, each of which loops over virtual ones. On OpenCL
 * the lease's memory and its counter must be attached to their wrappers.
 *
 *     gpu_block (by) gpu_block (bx)         gpu_block (slot)
 *       gpu_thread (tx)               ->      gpu_thread (tx)
 *         body                                  for (block = slot; block < blocks; block = the next claim)
 *                                                 let bx, by = ... ; body; barrier
 */
Stmt on_virtual_blocks(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes, const std::string &slot,
                       const LeaseHandle &lease);

}  // namespace spillway::lowering

#endif
