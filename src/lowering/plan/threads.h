#ifndef SPILLWAY_LOWERING_PLAN_THREADS_H
#define SPILLWAY_LOWERING_PLAN_THREADS_H

/** \file
 * Plans a kernel whose schedule may ask for more threads than a device allows in a block. Such a block runs on fewer
 * threads, which *stride*: each loops over several of the scheduled ones, in *passes*. The device is not known when
 * compiling, so a kernel is compiled as scheduled, to stride, or both ways for the host to choose between.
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
    /** A limit on a block's threads in addition to the device's own; 0 if there is none. */
    int max_threads = 0;
    /** Whether the Options set a limit. A block that strides then has that many threads. */
    bool is_limit_given = false;

    /** The rest is for a kernel that may stride. Under lanes, the points and the threads count rows of them. */
    std::vector<Stretch> stretches;
    /** The number of points in the largest stretch, in 64 bits. */
    Expr points = int64(1);
    /** How many threads stride unless the device or a tuning says otherwise, and the most that the kernel is for. */
    int preferred = 1;
    int most = 1;
    /** A variable that the host defines, which is 0 if the block runs as it was scheduled. */
    std::string chosen;
    /** How many threads stride. Accumulators need it to be a constant. */
    Expr striding;
};

/** Decides whether the kernel's threads fit. The fields for striding are left to plan_striding. */
ThreadPlan plan_fit(const Kernel &kernel, const Context &host, const Options &options);

/** How many threads stride in a kernel that has accumulators. */
int threads_beside_accumulators(const Kernel &kernel, const ThreadPlan &plan, int64_t points);

/** How many passes a striding thread makes over the stretches that touch an accumulator. */
int passes_over(const Accumulator &accumulator, const ThreadPlan &plan);

/** Chooses how many threads stride. `shared_bytes` is the shared memory that a block is likely to take. */
void plan_striding(ThreadPlan &plan, const Kernel &kernel, int64_t shared_bytes);

}  // namespace spillway::lowering

#endif
