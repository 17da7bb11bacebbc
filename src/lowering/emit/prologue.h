#ifndef SPILLWAY_LOWERING_EMIT_PROLOGUE_H
#define SPILLWAY_LOWERING_EMIT_PROLOGUE_H

/** \file
 * The set-up that all of a function's launches share, which runs once at its start: it opens a lease (runtime/lease.h)
 * for each device API, and makes the buffer descriptors through which kernels take a pool. The pipeline is one
 * function, and each body that Halide runs as a task is another. The set-up is shared because LLVM's compile time grows
 * with a function's destructors times its error exits, so a launch must not have a destructor of its own.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Variables that add_prologues will define. */
// @{
Expr is_query();  // whether the pipeline is running under query_workspace
Expr lease_on(DeviceAPI api);
Expr pool_wrapper();     // a halide_buffer_t with no memory
Expr counter_wrapper();  // another
Expr opencl_program();   // a runtime::Program
// @}

Stmt add_prologues(const Stmt &pipeline);

}  // namespace spillway::lowering

#endif
