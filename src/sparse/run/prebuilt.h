#ifndef SPILLWAY_SPARSE_RUN_PREBUILT_H
#define SPILLWAY_SPARSE_RUN_PREBUILT_H

/** \file
 * The kernels that the library carries, and which of them this machine runs.
 */

#include <spillway/sparse/context.h>

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

/** In the table's order. It is alone in builds.cpp, so that a test can watch each of them run. */
std::vector<Build> list_builds();

/** For the CPU, the best that it has and that SPILLWAY_CPU allows. Throws if a GPU's driver is missing. */
BackEnd open_back_end(Device device);

/** With what this machine's devices say of themselves. */
Processor processor_here(BackEnd back_end);

std::vector<Build> builds_for(BackEnd back_end);

/** For a kind that has only one kernel, returns the best form of it that the back end runs. */
const Build &only_build(Kind kind, BackEnd back_end, Type type);

}  // namespace spillway::sparse

#endif
