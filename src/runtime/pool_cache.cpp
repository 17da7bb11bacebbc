#include "runtime/pool_cache.h"

#include <list>
#include <mutex>

#include <spillway/runtime.h>

#include "support/fork_safe_mutex.h"

namespace spillway::runtime {
namespace {

struct Cache {
    ForkSafeMutex mutex;
    std::list<Pool> pools;
};

/** Never destroyed: at exit the drivers may already be gone. */
Cache &cache() {
    static auto *instance = new Cache;
    return *instance;
}

const int cache_is_made = make_before_forks<cache>();

/** The pool's last use must have been waited for. */
void free_counter(Pool &pool) {
    if (pool.counter_bytes > 0) {
        driver_of(pool.device).free(pool.device, pool.counter);
        pool.counter_bytes = 0;
    }
}

template<typename Predicate>
int64_t free_idle_pools(Predicate chosen) {
    int64_t freed = 0;
    cache().pools.remove_if([&](Pool &pool) {
        if (pool.in_use || pool.is_held_by_graph || !chosen(pool)) {
            return false;
        }
        driver_of(pool.device).wait(pool.device, pool.memory);
        free_counter(pool);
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

bool has_outlived_its_graph(const Pool &pool) {
    return pool.device.graph != nullptr && !pool.is_held_by_graph;
}

/** Freeing can wait for the whole device, which would end a capture. So one graph takes over another's pool. The
 * layers' scratch also passes from a stream that has finished with it to any other, or each stream would keep its own.
 */
bool can_serve(const Pool &pool, const DeviceQueue &device) {
    if (pool.device.same_queue(device)) {
        return true;
    }
    if (device.api != Api::CUDA || pool.device.context != device.context ||
        pool.device.is_for_layers != device.is_for_layers) {
        return false;
    }
    return device.graph != nullptr
               ? has_outlived_its_graph(pool)
               : device.is_for_layers && pool.device.graph == nullptr && pool.memory.last_use.has_ended(device);
}

Pool *smallest_idle_pool(const DeviceQueue &device, int64_t slots, int64_t slot_bytes) {
    Pool *best = nullptr;
    for (Pool &pool : cache().pools) {
        if (!pool.in_use && can_serve(pool, device) && pool.bytes_wanted >= slots * slot_bytes &&
            pool.bytes >= slot_bytes && (best == nullptr || pool.bytes < best->bytes) &&
            driver_of(device).is_alive(device, pool.memory)) {
            best = &pool;
        }
    }
    return best;
}

Pool *allocate_pool(const DeviceQueue &device, int64_t slots, int64_t slot_bytes) {
    // The new pool serves whatever the idle ones did, and keeping them could break a budget.
    if (device.graph == nullptr) {
        // A program may make a stream for each request.
        constexpr size_t most_pools = 256;
        const bool has_too_many = device.is_for_layers && cache().pools.size() > most_pools;
        free_idle_pools([&](const Pool &pool) {
            return pool.device.same_queue(device) || (has_too_many && pool.device.is_for_layers) ||
                   (device.api == Api::CUDA && has_outlived_its_graph(pool));
        });
    }
    for (int64_t attempt = slots; attempt > 0; attempt /= 2) {
        if (const auto memory = driver_of(device).allocate(device, attempt * slot_bytes)) {
            Pool &pool = cache().pools.emplace_back();
            pool.device = device;
            pool.memory = *memory;
            pool.bytes = attempt * slot_bytes;
            pool.bytes_wanted = slots * slot_bytes;
            return &pool;
        }
    }
    return nullptr;
}

bool give_to_graph(Pool &pool, const DeviceQueue &device) {
    pool.device = device;
    if (!pool.is_held_by_graph.exchange(true) && !clear_when_graph_ends(device, pool.is_held_by_graph)) {
        pool.is_held_by_graph = false;
    }
    return pool.is_held_by_graph;
}

}  // namespace

Pool *take_pool(const DeviceQueue &device, int64_t slots, int64_t slot_bytes) {
    const std::lock_guard lock(cache().mutex);
    Pool *pool = smallest_idle_pool(device, slots, slot_bytes);
    if (pool == nullptr) {
        pool = allocate_pool(device, slots, slot_bytes);
    }
    if (pool == nullptr || (device.graph != nullptr && !give_to_graph(*pool, device))) {
        return nullptr;
    }
    pool->device = device;
    pool->in_use = true;
    return pool;
}

uint64_t counter_of(Pool &pool, int64_t bytes) {
    if (pool.counter_bytes < bytes) {
        if (pool.counter_bytes > 0) {
            driver_of(pool.device).wait(pool.device, pool.memory);
        }
        free_counter(pool);
        const std::optional<Memory> memory = driver_of(pool.device).allocate_zeroed(pool.device, bytes);
        pool.counter = memory.value_or(Memory());
        pool.counter_bytes = memory ? bytes : 0;
    }
    return pool.counter.handle;
}

void return_pool(Pool *pool) {
    const std::lock_guard lock(cache().mutex);
    pool->in_use = false;
    if (pool->device.api == Api::Host && !host_driver.is_alive(pool->device, pool->memory)) {
        free_pools_of_replaced_allocators();
    }
}

void release_pools_of_layers() {
    drop_what_graphs_kept();
    const std::lock_guard lock(cache().mutex);
    free_idle_pools([](const Pool &pool) { return pool.device.is_for_layers; });
}

}  // namespace spillway::runtime

int64_t spillway::release_pools() {
    runtime::drop_what_graphs_kept();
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
