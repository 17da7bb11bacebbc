#ifndef SPILLWAY_LOWERING_EMIT_MEASURE_H
#define SPILLWAY_LOWERING_EMIT_MEASURE_H

/** \file
 * Sizes that have no closed form. A copy of the launch, sliced down to what its sizes depend on,
 * takes their maxima where the data is. It is skipped when the bounds are near enough.
 */

#include "lowering/capture/kernel.h"
#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {

/** Defines the kernel's lengths, and the counts of its allocations, around `body`, by a kernel on the same device. */
Stmt measure_on_device(const Kernel &kernel, const Lengths &lengths, const LeaseHandle &lease, const Options &options,
                       const Stmt &body);

/** The same for a parallel loop, by serial loops. */
Stmt measure_on_host(const std::vector<Allocation> &allocations, const Lengths &lengths, const Stmt &body);

}  // namespace spillway::lowering

#endif
