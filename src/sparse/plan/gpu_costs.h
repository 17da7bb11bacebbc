#ifndef SPILLWAY_SPARSE_PLAN_GPU_COSTS_H
#define SPILLWAY_SPARSE_PLAN_GPU_COSTS_H

/** \file
 * How a GPU's work is cut into blocks, and what each kernel would then take, from counts alone. No GPU has checked
 * them.
 */

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

/** The width at which a block's panels fit its shared memory, unless they would then be mostly empty. */
// @{
int gpu_product_partition(const Work &work);
int gpu_dots_partition(const Work &work);
// @}

/** For a product, the rows of each band: few enough that there are two blocks for each multiprocessor. For dots, the
 * most rows that a patch may span. */
int gpu_band_height(Kind kind, const Work &work);

/** The bytes in the fields of a product's segments. */
int64_t gpu_field_bytes(const Work &work);

/** The blocks that share each chunk's samples, whose sums a last kernel adds. */
int gpu_dots_parts(const Processor &processor, const KernelShape &shape, int64_t chunks, int batch);

/** In cycles of a multiprocessor, which is taken to move a sector, or a line of shared memory, in each. */
// @{
double gpu_product_cost(const Work &work);
double gpu_dots_cost(const Work &work);
double gpu_patches_cost(const Work &work);
// @}

/** There is no pool unless the panel might spill. */
// @{
Scratch gpu_product_scratch(const Work &work, int threads);
Scratch gpu_patches_scratch(const Work &work, int threads);
// @}

/** Whether a dense library should beat sparse kernels that take so many cycles of a multiprocessor for each element of
 * W, though W has to be unpacked for it first. */
bool gpu_dense_is_faster(double sparse_cycles, double density, int batch, Type type);

}  // namespace spillway::sparse

#endif
