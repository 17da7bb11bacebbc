#ifndef SPILLWAY_TEST_CUDA_EXECUTION_H
#define SPILLWAY_TEST_CUDA_EXECUTION_H

#include "cuda/device/control.h"
#include "cuda/device/memory.h"

namespace spillway::test::ptx {

using Extents = std::array<uint32_t, 3>;

inline uint64_t count_of(const Extents &extents) {
    return uint64_t{extents[0]} * extents[1] * extents[2];
}

struct Launch {
    std::shared_ptr<const Module> module;
    const Kernel *kernel;
    Extents grid, block;
    uint64_t shared_bytes;
    std::vector<uint64_t> arguments;
    const void *context;
};

/** The allocations that an operation used, and whether it wrote each. */
using Touched = std::map<Allocation *, bool>;

/** Runs the whole launch, a warp at a time, with blocks and warps in a seeded order. Throws Fault. */
LaunchCounts execute(const Launch &launch, const GlobalMemory &memory, Touched &touched);

}  // namespace spillway::test::ptx

#endif
