#ifndef SPILLWAY_LOWERING_OFFLOAD_GRAPHS_H
#define SPILLWAY_LOWERING_OFFLOAD_GRAPHS_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** A buffer that a pipeline allocates on the device goes back to Halide when the call returns, and a CUDA graph that
 * had captured the call would go on using it. So during a capture, such an allocation is an error. */
Stmt refuse_graphs_with_own_buffers(const Stmt &pipeline);

}  // namespace spillway::lowering

#endif
