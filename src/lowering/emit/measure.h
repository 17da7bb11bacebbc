#ifndef SPILLWAY_LOWERING_EMIT_MEASURE_H
#define SPILLWAY_LOWERING_EMIT_MEASURE_H

/** \file
 * Measures at run time the sizes that have no tight bound, such as those that are loaded from a buffer. A copy of the
 * launch, cut down to what its sizes depend on, runs first and takes their maxima. For a kernel the copy is a *sizing
 * kernel*, since the data is on the device, and the host has to wait for it. So it is skipped whenever the bound is
 * close to a size that is known to be reached.
 */

#include "lowering/capture/kernel.h"
#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {

/** Defines the kernel's lengths, and the counts of its allocations, around `body`, by a kernel on the same device. */
Stmt measure_on_device(const Kernel &kernel, const Lengths &lengths, const LeaseHandle &lease, const Options &options,
                       const Stmt &body);

/** The same for a parallel loop, whose sizes are measured by serial loops on the host. */
Stmt measure_on_host(const std::vector<Allocation> &allocations, const Lengths &lengths, const Stmt &body);

}  // namespace spillway::lowering

#endif
