#include "runtime/shared_memory.h"

#include <algorithm>

namespace spillway::runtime {
namespace {

constexpr int64_t max_blocks_per_unit = 32;
constexpr int64_t enough_blocks = 2;

/** CUDA hands out shared memory in steps of 128 or 256 bytes. */
constexpr int64_t shared_step = 256;

/** What the driver takes of a unit for each block, and so withholds from the largest: 1 KB since sm_80. */
int64_t reserved_per_block(const Limits &limits) {
    return limits.large_shared_per_block > limits.shared_per_block
               ? std::clamp<int64_t>(limits.shared_per_unit - limits.large_shared_per_block, 0, 1024)
               : 0;
}

}  // namespace

int64_t resident_blocks(const Limits &limits, int64_t threads, int64_t shared_bytes) {
    int64_t resident = std::min(max_blocks_per_unit, limits.threads_per_unit / std::max<int64_t>(threads, 1));
    if (shared_bytes > 0) {
        resident = std::min(resident, limits.shared_per_unit / (shared_bytes + reserved_per_block(limits)));
    }
    return std::max<int64_t>(resident, 1);
}

int64_t shared_limit(const Limits &limits, int64_t blocks, int64_t threads, int64_t least_bytes, int64_t wanted) {
    const int64_t most = std::max(limits.shared_per_block, limits.large_shared_per_block);
    if (wanted > 0) {
        return std::min(most, std::max(std::min(wanted, most - limits.spare_shared), least_bytes));
    }
    const int64_t sharers =
        blocks <= limits.compute_units ? 1 : std::min(enough_blocks, resident_blocks(limits, threads, least_bytes));
    const int64_t large = limits.shared_per_unit / sharers / shared_step * shared_step - reserved_per_block(limits);
    return std::min(most, std::max({limits.shared_per_block - limits.spare_shared,
                                    std::min(large, limits.large_shared_per_block), least_bytes}));
}

}  // namespace spillway::runtime
