#ifndef SPILLWAY_SPARSE_PLAN_COSTS_H
#define SPILLWAY_SPARSE_PLAN_COSTS_H

/** \file
 * What a CPU's kernel would take on a matrix, from counts alone. docs/internals/adding-a-kernel.md says how the
 * constants were fitted.
 */

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

double first_cache_bytes();

/** The extra cycles of a vector that is loaded at random from this many bytes. */
double miss_cycles(double bytes);

/** The width of a partition whose inputs stay in the nearest cache. */
// @{
int product_partition(const Work &work);
int dots_partition(const Work &work);
// @}

/** In cycles of one core. */
// @{
double cpu_product_cost(const Work &work);
double cpu_in_place_cost(const Work &work);
double cpu_windows_cost(const Work &work);
double cpu_lanes_cost(const Work &work);
double cpu_dots_cost(const Work &work);
double dense_library_cost(const Processor &processor, int rows, int columns, int batch);
// @}

/** The most bands that a product's task should take. With slabs it holds all of their sums. */
int most_task_bands(const KernelShape &shape, const Census &census);

/** How many of `threads` are worth using on work of so many cycles. */
int threads_worth_using(double cycles, int threads);

}  // namespace spillway::sparse

#endif
