#ifndef SPILLWAY_RUNTIME_SLOTS_H
#define SPILLWAY_RUNTIME_SLOTS_H

/** \file
 * Chooses how many slots a pool has. A *slot* is the memory of one block or task while it runs. More slots than the
 * device can run at once would waste memory, and too few would leave it idle.
 */

#include <cstdint>

#include "runtime/abi.h"

namespace spillway::runtime {

/** The properties of a device that size a pool and a block. */
struct Limits {
    int64_t compute_units = 1;
    int64_t threads_per_unit = 0;  // 0 on a CPU, where a unit runs one block at a time
    int64_t shared_per_unit = 0;
    int64_t shared_per_block = 0;
    int64_t large_shared_per_block = 0;  // for a CUDA kernel that opts in
    int64_t spare_shared = 0;            // of shared_per_block, which only what can't spill may take
    int64_t cache_bytes = 0;
    int64_t max_allocation = INT64_MAX;
    int64_t max_threads = 1;  // of a block
    Threads max_thread_extents = {1, 1, 1};
};

/** The limits of a thread pool of this size, or of the size that Halide will give it, if 0. */
Limits host_limits(int64_t threads);

/** The most slots, given those that were tuned and those that the Options allow. Each is 0 if there are none. */
inline int64_t slots_within(int64_t tuned, int64_t allowed) {
    return tuned > 0 && (allowed == 0 || tuned < allowed) ? tuned : allowed;
}

/** The most bytes that the request's pool may take. */
int64_t byte_limit(const Limits &limits, const PoolRequest &request);

/** The slots of the request's pool; 0 if not even one fits in byte_limit. `resident` is the
 * blocks that a compute unit holds at once, or 0 to estimate them. */
int64_t choose_slots(const Limits &limits, const PoolRequest &request, int64_t resident = 0);

}  // namespace spillway::runtime

#endif
