#ifndef SPILLWAY_RUNTIME_SHARED_MEMORY_H
#define SPILLWAY_RUNTIME_SHARED_MEMORY_H

/** \file
 * How much shared memory a block may take, and how many such blocks a compute unit holds at once.
 */

#include "runtime/slots.h"

namespace spillway::runtime {

/** Every CUDA device gives a block this much. Halide's own runtime never opts in to more. */
constexpr int64_t cuda_shared_limit = int64_t{48} << 10;

/** What a block leaves free on an OpenCL GPU, whose driver keeps a few bytes of the size that it reports. */
constexpr int64_t opencl_spare_shared = 64;

/** How many blocks a compute unit holds at once, by threads and shared memory alone. Registers can make it fewer. */
int64_t resident_blocks(const Limits &limits, int64_t threads, int64_t shared_bytes);

/** The bytes past which a launch's Funcs spill. It is at least `least_bytes`, which can't spill, if the
 * device has that much. Large shared memory is taken while two blocks stay resident on a unit, so that one
 * can run while the other waits at a barrier, or one block, where a second would not be there anyway. If `wanted` is
 * not 0, it takes the place of that rule. */
int64_t shared_limit(const Limits &limits, int64_t blocks, int64_t threads, int64_t least_bytes, int64_t wanted = 0);

}  // namespace spillway::runtime

#endif
