#ifndef SPILLWAY_LOWERING_EMIT_PROLOGUE_H
#define SPILLWAY_LOWERING_EMIT_PROLOGUE_H

/** \file
 * What all of a function's launches share, and so is set up once at its start. The pipeline is one
 * function, and each body that Halide runs as a task is another. LLVM's time grows with a function's
 * destructors times its error exits, so a launch has no destructor of its own.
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
