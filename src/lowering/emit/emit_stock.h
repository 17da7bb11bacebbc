#ifndef SPILLWAY_LOWERING_EMIT_EMIT_STOCK_H
#define SPILLWAY_LOWERING_EMIT_EMIT_STOCK_H

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** A kernel for an API that we have no driver for, with its Funcs where Halide puts them: in shared
 * memory, or in a buffer with a slice for every block. It calls nothing in our runtime. `enable` can't
 * know the target, so it has kept those Funcs from Halide. */
Stmt emit_as_stock_halide(const Kernel &kernel, const LaunchRecord &record);

}  // namespace spillway::lowering

#endif
