#ifndef SPILLWAY_SPARSE_COSTS_H
#define SPILLWAY_SPARSE_COSTS_H

/** \file
 * What a kernel would take on a matrix, from counts alone. The CPU's constants are fitted to
 * `spillway bench sparse`. The GPU's only order the schedules by the memory that each moves.
 */

#include <cstdint>

#include <spillway/sparse/tensor.h>

#include "sparse/kernel_shape.h"
#include "sparse/tiles.h"

namespace spillway::sparse {

/** How a kernel is set to run. */
struct Tuning {
    KernelShape shape;
    Variant variant = Variant::Wide;
    int partition_columns = INT32_MAX;
};

/** The width of a partition whose inputs stay in the nearest cache. */
// @{
int product_partition(const Census &census, const KernelShape &shape);
int dots_partition(const KernelShape &shape);
// @}

/** In cycles of one core, or on a GPU in sectors moved. */
// @{
double product_cost(const Processor &processor, const Tuning &tuning, const Census &census, int batch, Layout layout);
double dots_cost(const Processor &processor, const Tuning &tuning, const Census &census, int batch, Layout layout);
// @}

}  // namespace spillway::sparse

#endif
