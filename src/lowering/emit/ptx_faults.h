#ifndef SPILLWAY_LOWERING_EMIT_PTX_FAULTS_H
#define SPILLWAY_LOWERING_EMIT_PTX_FAULTS_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Rewrites what Halide 21 and its LLVM compile to wrong PTX: wide accesses to a thread's arrays,
 * barriers beside idle lanes, and comparisons of bytes. `launch` is a finished kernel, since this hides things from any
 * later analysis. */
Stmt avoid_ptx_faults(const Stmt &launch, DeviceAPI api);

}  // namespace spillway::lowering

#endif
