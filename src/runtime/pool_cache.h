#ifndef SPILLWAY_RUNTIME_POOL_CACHE_H
#define SPILLWAY_RUNTIME_POOL_CACHE_H

/** \file
 * The process's cache of pools. A pool outlives the call that allocated it, so a repeated call allocates nothing.
 */

#include <cstdint>

#include "runtime/driver.h"

// Spillway::Sparse uses these too.
#pragma GCC visibility push(default)
namespace spillway::runtime {

struct Pool {
    DeviceQueue device;
    Memory memory;
    int64_t bytes = 0;
    int64_t bytes_wanted = 0;  // above `bytes` if the device refused more
    /** The counter from which slots claim blocks. Like `memory`, it serves one launch at a time. It has no bytes until
     * a launch asks for it. */
    Memory counter;
    int64_t counter_bytes = 0;
    bool in_use = false;
    /** A CUDA graph has its address, and can be launched at any time. The driver clears it. */
    std::atomic<bool> is_held_by_graph = false;
};

/** Takes a pool for the caller alone, from the cache if it can. It holds at least one slot, and
 * all of them unless memory ran short. Null if not even one slot could be allocated.
 * A queue that is being captured gets a pool that only its graph will use. */
Pool *take_pool(const DeviceQueue &device, int64_t slots, int64_t slot_bytes);

/** The counter of a pool that the caller has taken, with at least so many bytes. 0 if it could not be allocated. */
uint64_t counter_of(Pool &pool, int64_t bytes);

void return_pool(Pool *pool);

/** Frees the idle pools whose device `is_for_layers`. */
void release_pools_of_layers();

}  // namespace spillway::runtime
#pragma GCC visibility pop

#endif
