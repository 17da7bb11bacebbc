#ifndef SPILLWAY_LOWERING_PLAN_THREADS_H
#define SPILLWAY_LOWERING_PLAN_THREADS_H

/** \file
 * Whether a kernel's threads may have to stride, as far as can be told when compiling, and how many do then.
 */

#include "lowering/capture/stretches.h"

namespace spillway::lowering {

/** Whether a device will allow a block the threads that its schedule asks for. */
enum class Fit { Always, Sometimes, Never };

struct ThreadPlan {
    Fit fit = Fit::Always;
    Shape asked = {1, 1, 1};
    /** A warp's lanes are x, and never stride. */
    bool has_lanes = false;
    /** Beside the device's own limit; 0 if there is none. */
    int max_threads = 0;
    /** By the Options. A block that strides then has that many threads. */
    bool is_limit_given = false;

    /** The rest is for a kernel that may stride. Under lanes, the points and the threads count rows of them. */
    std::vector<Stretch> stretches;
    /** Of the largest stretch, in 64 bits. */
    Expr points = int64(1);
    /** How many threads stride unless the device or a tuning says otherwise, and the most that the kernel is for. */
    int preferred = 1;
    int most = 1;
    /** A variable that the host defines, which is 0 if the block runs as it was scheduled. */
    std::string chosen;
    /** How many threads stride. Accumulators need it to be a constant. */
    Expr striding;
};

/** Leaves the rest to plan_striding. */
ThreadPlan plan_fit(const Kernel &kernel, const Context &host, const Options &options);

/** How many threads stride in a kernel that has accumulators. */
int threads_beside_accumulators(const Kernel &kernel, const ThreadPlan &plan, int64_t points);

/** That a thread makes over the stretches that touch it, in the form that strides. */
int passes_over(const Accumulator &accumulator, const ThreadPlan &plan);

/** `shared_bytes` are what a block is likely to take. */
void plan_striding(ThreadPlan &plan, const Kernel &kernel, int64_t shared_bytes);

}  // namespace spillway::lowering

#endif
