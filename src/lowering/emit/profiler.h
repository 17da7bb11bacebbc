#ifndef SPILLWAY_LOWERING_EMIT_PROFILER_H
#define SPILLWAY_LOWERING_EMIT_PROFILER_H

#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

/** Takes out of Halide's profile the heap and stack that it counts for Funcs that a host pool holds. */
Stmt unprofile_pooled_funcs(const Stmt &pipeline, const Marks &marks);

}  // namespace spillway::lowering

#endif
