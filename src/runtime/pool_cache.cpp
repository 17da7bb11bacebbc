#include "runtime/pool_cache.h"

#include <list>
#include <mutex>

#include <spillway/runtime.h>

namespace spillway::runtime {
namespace {

struct Cache {
    std::mutex mutex;
    std::list<Pool> pools;
};

/** Never destroyed: at exit the drivers may already be gone. */
Cache &cache() {
    static auto *instance = new Cache;
    return *instance;
}

template<typename Predicate>
int64_t free_idle_pools(Predicate chosen) {
    int64_t freed = 0;
    cache().pools.remove_if([&](const Pool &pool) {
        if (pool.in_use || !chosen(pool)) {
            return false;
        }
        driver_of(pool.device).free(pool.device, pool.memory);
        freed += pool.bytes;
        return true;
    });
    return freed;
}

void free_pools_of_replaced_allocators() {
    free_idle_pools([](const Pool &pool) {
        return pool.device.api == Api::Host && !host_driver.is_alive(pool.device, pool.memory);
    });
}

Pool *smallest_idle_pool(const Device &device, int64_t slots, int64_t slot_bytes) {
    Pool *best = nullptr;
    for (Pool &pool : cache().pools) {
        if (!pool.in_use && pool.device.same_queue(device) && pool.bytes_wanted >= slots * slot_bytes &&
            pool.bytes >= slot_bytes && (best == nullptr || pool.bytes < best->bytes) &&
            driver_of(device).is_alive(device, pool.memory)) {
            best = &pool;
        }
    }
    return best;
}

Pool *allocate_pool(const Device &device, int64_t slots, int64_t slot_bytes) {
    // The new pool serves whatever the idle ones did, and keeping them could break a budget.
    free_idle_pools([&](const Pool &pool) { return pool.device.same_queue(device); });
    for (int64_t attempt = slots; attempt > 0; attempt /= 2) {
        if (const auto memory = driver_of(device).allocate(device, attempt * slot_bytes)) {
            return &cache().pools.emplace_back(Pool{device, *memory, attempt * slot_bytes, slots * slot_bytes});
        }
    }
    return nullptr;
}

}  // namespace

Pool *take_pool(const Device &device, int64_t slots, int64_t slot_bytes) {
    const std::lock_guard lock(cache().mutex);
    Pool *pool = smallest_idle_pool(device, slots, slot_bytes);
    if (pool == nullptr) {
        pool = allocate_pool(device, slots, slot_bytes);
    }
    if (pool != nullptr) {
        pool->in_use = true;
    }
    return pool;
}

void return_pool(Pool *pool) {
    const std::lock_guard lock(cache().mutex);
    pool->in_use = false;
    free_pools_of_replaced_allocators();
}

}  // namespace spillway::runtime

int64_t spillway::release_pools() {
    const std::lock_guard lock(runtime::cache().mutex);
    return runtime::free_idle_pools([](const runtime::Pool &) { return true; });
}

bool spillway::set_host_allocator(HostAllocator allocator) {
    if (!allocator.allocate != !allocator.free) {
        return false;
    }
    const std::lock_guard lock(runtime::cache().mutex);
    runtime::replace_host_allocator(allocator.allocate ? std::make_shared<const HostAllocator>(std::move(allocator))
                                                       : nullptr);
    runtime::free_pools_of_replaced_allocators();
    return true;
}
