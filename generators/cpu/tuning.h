#ifndef SPILLWAY_GENERATORS_CPU_TUNING_H
#define SPILLWAY_GENERATORS_CPU_TUNING_H

/** \file
 * A last lowering pass for the CPU kernels that the library carries, which picks instructions that no schedule can ask
 * for. It turns transpositions into shuffles. On x86 it also makes prefetches keep their lines in every cache, and
 * simplifies addresses. LayerFuncs builds the same stages without it.
 */

#include "operand.h"

namespace spillway::sparse::stages {

/** Adds the pass to a pipeline. `pins` is passed on to `share_addresses`. */
void tune(Halide::Pipeline &pipeline, const Halide::Target &target, bool pins);

/** Takes each four lanes of the vectors as a 4x4 matrix, and gives a row of its transpose. It needs `tune`, and must
 * be all that a stage computes, in whole vectors, with `row` unrolled. */
Expr transpose_fours(const std::array<Expr, 4> &vectors, const Expr &row);

/** The part of the pass that makes accesses which lie a constant apart share one address, so that a loop's addresses
 * fit the registers. With `pins`, an address that depends on data is also computed into a single register, because
 * Intel's processors split an FMA in two if its address has an index register. */
Halide::Internal::Stmt share_addresses(const Halide::Internal::Stmt &lowered, bool pins);

}  // namespace spillway::sparse::stages

#endif
