#ifndef SPILLWAY_LOWERING_EMIT_VECTORS_H
#define SPILLWAY_LOWERING_EMIT_VECTORS_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Rewrites the vector operations that Halide's GPU back ends fail on. Predicated loads and stores are
 * split into lanes: on OpenCL Halide does that only after it has turned the predicates into masks, which
 * it can't take apart, and on CUDA it aborts on those of 64-bit values. */
Stmt mend_vectors(const Stmt &body, DeviceAPI api);

}  // namespace spillway::lowering

#endif
