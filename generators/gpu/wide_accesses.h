#ifndef SPILLWAY_GENERATORS_GPU_WIDE_ACCESSES_H
#define SPILLWAY_GENERATORS_GPU_WIDE_ACCESSES_H

/** \file
 * A lowering pass for the CUDA kernels that the library carries. It splits vector arithmetic into scalars, and keeps
 * vectors only for aligned loads and stores, of 16 bytes where it can. Halide moves that much at once only as four
 * lanes of 32 bits, and LLVM keeps other vectors in 64-bit registers, whose lanes take shifts to reach.
 */

#include <Halide.h>

namespace spillway::sparse::stages {

/** Adds the pass to a pipeline. Each buffer that has aligned vectors must itself be aligned to 16 bytes. */
void widen_accesses(Halide::Pipeline &pipeline);

}  // namespace spillway::sparse::stages

#endif
