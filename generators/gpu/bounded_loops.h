#ifndef SPILLWAY_GENERATORS_GPU_BOUNDED_LOOPS_H
#define SPILLWAY_GENERATORS_GPU_BOUNDED_LOOPS_H

#include <Halide.h>

namespace spillway::sparse::stages {

/** Adds a lowering pass for CUDA. Where an RDom's predicate ends a loop at a bound that is data, Halide shortens the
 * loop, but often can't prove that the predicate then always holds, and tests it on every turn. This drops the test. */
void drop_tests_of_bounds(Halide::Pipeline &pipeline);

}  // namespace spillway::sparse::stages

#endif
