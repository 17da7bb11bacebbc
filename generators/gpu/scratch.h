#ifndef SPILLWAY_GENERATORS_GPU_SCRATCH_H
#define SPILLWAY_GENERATORS_GPU_SCRATCH_H

#include "operand.h"

namespace spillway::sparse::stages {

/** For what is small enough for any device's shared memory. Each Func that may spill is another version of the kernel.
 */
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
