#include "runtime/slots.h"

#include <algorithm>
#include <cstdlib>
#include <thread>

namespace spillway::runtime {
namespace {

constexpr int64_t max_blocks_per_unit = 32;

int64_t default_thread_count() {
    const char *setting = std::getenv("HL_NUM_THREADS");
    const int64_t threads =
        setting != nullptr ? std::strtol(setting, nullptr, 10) : std::thread::hardware_concurrency();
    return std::max<int64_t>(threads, 1);
}

/** Every block that can be resident, unless their slots overflow the cache. Then as many as fit it,
 * but no fewer than a quarter, which still have to hide the latency of memory. */
int64_t slots_per_unit(const Limits &limits, const Request &request) {
    if (limits.threads_per_unit == 0) {
        return 1;
    }
    int64_t resident = std::min(max_blocks_per_unit, limits.threads_per_unit / std::max<int64_t>(request.threads, 1));
    if (request.shared_bytes > 0) {
        resident = std::min(resident, limits.shared_per_unit / request.shared_bytes);
    }
    resident = std::max<int64_t>(resident, 1);
    const int64_t cached = limits.cache_bytes / limits.compute_units / request.slot_bytes;
    return std::clamp(cached, (resident + 3) / 4, resident);
}

}  // namespace

Limits host_limits(int64_t threads) {
    static const int64_t default_threads = default_thread_count();
    Limits limits;
    limits.compute_units = threads > 0 ? threads : default_threads;
    return limits;
}

int64_t byte_limit(const Limits &limits, const Request &request) {
    const int64_t limit = std::min(limits.max_allocation, request.index_limit);
    return request.budget > 0 ? std::min(limit, request.budget / request.shares) : limit;
}

int64_t choose_slots(const Limits &limits, const Request &request) {
    const int64_t wanted =
        request.max_slots > 0 ? request.max_slots : limits.compute_units * slots_per_unit(limits, request);
    return std::min({wanted, request.blocks, byte_limit(limits, request) / request.slot_bytes});
}

}  // namespace spillway::runtime
