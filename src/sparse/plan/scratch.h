#ifndef SPILLWAY_SPARSE_PLAN_SCRATCH_H
#define SPILLWAY_SPARSE_PLAN_SCRATCH_H

/** \file
 * Bounds on the pools that a CPU's kernels ask for, and how their work is shared out.
 */

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

/** For aligning a slot and its slices. */
constexpr int64_t slot_slack = 1024;

Scratch cpu_product_scratch(const Work &work, int threads);
Scratch cpu_dots_scratch(const Work &work, int threads);
Scratch no_pool(const Work &work, int threads);

/** So that a task's rows can be counted in 32 bits. */
constexpr int most_bands_per_task = 1 << 22;

/** Each task of a product packs its strip again, so there are no more than keep the threads busy. A Count is an
 * int64_t, or for LayerFuncs an Expr, and `pick` chooses between two of them. */
template<typename Count, typename Pick>
Count bands_per_task(const Count &bands, const Count &strips, int threads, Pick pick) {
    if (threads == 1) {
        return bands;
    }
    const Count wanted_tasks = pick(strips % threads == 0 || strips == 1, Count(threads), Count(threads) * 3);
    return (bands - 1) / ((wanted_tasks - 1) / strips + 1) + 1;
}

}  // namespace spillway::sparse

#endif
