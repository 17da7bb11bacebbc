#ifndef SPILLWAY_SPARSE_PLAN_COSTS_H
#define SPILLWAY_SPARSE_PLAN_COSTS_H

/** \file
 * What a kernel would take on a matrix, from counts alone. The CPU's constants were fitted on Zen 3, as
 * docs/kernels.md describes. The GPU's only order the schedules by the memory that each moves.
 */

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

/** The width of a partition whose inputs stay in the nearest cache. */
// @{
int product_partition(const Work &work);
int dots_partition(const Work &work);
// @}

/** In cycles of one core. */
// @{
double cpu_product_cost(const Work &work);
double cpu_lanes_cost(const Work &work);
double cpu_dots_cost(const Work &work);
// @}

/** In sectors moved. */
// @{
double gpu_product_cost(const Work &work);
double gpu_dots_cost(const Work &work);
// @}

/** Of `threads`, on work of so many cycles. */
int threads_worth_using(double cycles, int threads);

}  // namespace spillway::sparse

#endif
