#ifndef SPILLWAY_LOWERING_PLAN_THREADS_H
#define SPILLWAY_LOWERING_PLAN_THREADS_H

/** \file
 * Whether a kernel's threads may have to stride, as far as can be told when compiling.
 */

#include <array>

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

/** Whether a device will allow a block the threads that its schedule asks for. */
enum class Fit { Always, Sometimes, Never };

struct ThreadPlan {
    Fit fit = Fit::Always;
    /** With x first. */
    std::array<Expr, 3> asked = {1, 1, 1};
    /** Each is what was asked, or else a variable for the host to define. */
    std::array<Expr, 3> used = {1, 1, 1};
    bool has_lanes = false;
    /** Beside the device's own limit; 0 if there is none. */
    int max_threads = 0;

    bool may_stride(size_t dimension) const {
        return !equal(used.at(dimension), asked.at(dimension));
    }
};

ThreadPlan plan_threads(const Kernel &kernel, const Context &host, const Options &options);

}  // namespace spillway::lowering

#endif
