#ifndef SPILLWAY_LOWERING_EMIT_POCL_FAULTS_H
#define SPILLWAY_LOWERING_EMIT_POCL_FAULTS_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** The same work for one thread of an OpenCL kernel, in a form that PoCL compiles right. */
Stmt avoid_pocl_faults(const Stmt &body);

}  // namespace spillway::lowering

#endif
