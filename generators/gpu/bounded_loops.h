#ifndef SPILLWAY_GENERATORS_GPU_BOUNDED_LOOPS_H
#define SPILLWAY_GENERATORS_GPU_BOUNDED_LOOPS_H

/** \file
 * A lowering pass for the CUDA kernels that the library carries. An RDom's bounds can't depend on data, so the kernels
 * end a loop over a row's nonzeros with a predicate. Halide shortens the loop to match, but often can't prove that the
 * predicate then always holds, and tests it on every iteration. This pass drops that test.
 */

#include <Halide.h>

namespace spillway::sparse::stages {

/** Adds the pass to a pipeline. */
void drop_tests_of_bounds(Halide::Pipeline &pipeline);

}  // namespace spillway::sparse::stages

#endif
