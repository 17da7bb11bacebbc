#ifndef SPILLWAY_LOWERING_EXPAND_KERNELS_H
#define SPILLWAY_LOWERING_EXPAND_KERNELS_H

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Moves the marked allocations of every GPU kernel into shared memory or a pool, and replaces the
 * kernel by host code that sizes them, picks a version and launches it. */
Stmt expand_kernels(const Stmt &pipeline, const Marks &marks, const Options &options, LaunchRecords records);

}  // namespace spillway::lowering

#endif
