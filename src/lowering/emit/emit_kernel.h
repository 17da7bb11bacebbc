#ifndef SPILLWAY_LOWERING_EMIT_EMIT_KERNEL_H
#define SPILLWAY_LOWERING_EMIT_EMIT_KERNEL_H

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Host code that measures the kernel's sizes, picks its threads and a version, takes a pool for it and launches it. */
Stmt emit_kernel(const Kernel &kernel, const LaunchRecord &record);

}  // namespace spillway::lowering

#endif
