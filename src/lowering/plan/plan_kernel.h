#ifndef SPILLWAY_LOWERING_PLAN_PLAN_KERNEL_H
#define SPILLWAY_LOWERING_PLAN_PLAN_KERNEL_H

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Decides where the kernel's allocations live in each of its versions, and lays each out. */
LaunchRecord plan_kernel(const Kernel &kernel, const Context &host, const LaunchOptions &options);

}  // namespace spillway::lowering

#endif
