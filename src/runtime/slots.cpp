#include "runtime/slots.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "runtime/shared_memory.h"

namespace spillway::runtime {
namespace {

int64_t default_thread_count() {
    const char *setting = std::getenv("HL_NUM_THREADS");
    const int64_t threads =
        setting != nullptr ? std::strtol(setting, nullptr, 10) : std::thread::hardware_concurrency();
    return std::max<int64_t>(threads, 1);
}

/** Every block that can be resident, unless their slots overflow the cache. Then as many as fit it,
 * but no fewer than a quarter, which still have to hide the latency of memory. */
int64_t slots_per_unit(const Limits &limits, const PoolRequest &request, int64_t resident) {
    resident = resident > 0 ? resident : resident_blocks(limits, request.threads, request.shared_bytes);
    const int64_t cached = limits.cache_bytes / limits.compute_units / request.slot_bytes;
    return std::clamp(cached, (resident + 3) / 4, resident);
}

}  // namespace

Limits host_limits(int64_t threads) {
    // With no guard, which a child that is forked meanwhile would wait on.
    static std::atomic<int64_t> default_threads = 0;
    if (default_threads == 0) {
        default_threads = default_thread_count();
    }
    Limits limits;
    limits.compute_units = threads > 0 ? threads : default_threads.load();
    return limits;
}

int64_t byte_limit(const Limits &limits, const PoolRequest &request) {
    const int64_t limit = std::min(limits.max_allocation, request.index_limit);
    return request.budget > 0 ? std::min(limit, request.budget / request.shares) : limit;
}

int64_t choose_slots(const Limits &limits, const PoolRequest &request, int64_t resident) {
    // The divisions below would be much of a tiny pipeline's time.
    if (request.blocks == 1) {
        return request.slot_bytes <= byte_limit(limits, request) ? 1 : 0;
    }
    const int64_t wanted =
        request.max_slots > 0 ? request.max_slots : limits.compute_units * slots_per_unit(limits, request, resident);
    return std::min({wanted, request.blocks, byte_limit(limits, request) / request.slot_bytes});
}

}  // namespace spillway::runtime
