#ifndef SPILLWAY_GENERATORS_GPU_WIDE_ACCESSES_H
#define SPILLWAY_GENERATORS_GPU_WIDE_ACCESSES_H

#include <Halide.h>

namespace spillway::sparse::stages {

/** Adds a lowering pass for CUDA, after which a vector is only ever 16 bytes on their way to or from memory.
 * Halide moves that much at once only as four lanes of 32 bits, and LLVM keeps other vectors in 64-bit registers, which
 * take shifts to reach. Each buffer that has aligned vectors must itself be aligned to 16 bytes. */
void widen_accesses(Halide::Pipeline &pipeline);

}  // namespace spillway::sparse::stages

#endif
