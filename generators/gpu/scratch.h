#ifndef SPILLWAY_GENERATORS_GPU_SCRATCH_H
#define SPILLWAY_GENERATORS_GPU_SCRATCH_H

/** \file
 * Scheduling helpers for the intermediate Funcs of the GPU kernels.
 */

#include "operand.h"

namespace spillway::sparse::stages {

/** The memory type for a Func that fits any device's shared memory. It is kept there explicitly, because each Func that
 * may spill adds another version of the kernel to compile. */
inline Halide::MemoryType for_small_funcs(Halide::MemoryType scratch) {
    return scratch == Halide::MemoryType::Auto ? Halide::MemoryType::GPUShared : scratch;
}

/** Says that a Func holds one point along each of these. */
inline void hold_one_of(Func func, const std::vector<Var> &outer) {
    for (const Var &var : outer) {
        func.bound_extent(var, 1);
    }
}

}  // namespace spillway::sparse::stages

#endif
