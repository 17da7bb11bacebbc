#ifndef SPILLWAY_TEST_CUDA_STAND_IN_H
#define SPILLWAY_TEST_CUDA_STAND_IN_H

/** \file
 * A CUDA driver that records what the host side asks of it, and runs no kernel. It describes itself
 * as an H100.
 */

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <vector>

namespace spillway::test {

struct CudaStandIn {
    static constexpr int multiprocessors = 132;
    static constexpr int l2_bytes = 50 << 20;

    struct Launch {
        int64_t blocks;
        int64_t threads;
        std::set<uint64_t> buffers;
    };

    struct Allocation {
        int64_t bytes;
        uint64_t id;
    };

    std::mutex mutex;
    std::vector<int64_t> allocated;  // the size of each allocation that succeeded
    std::map<uint64_t, Allocation> live;
    std::vector<Launch> launches;
    std::set<uint64_t> being_launched;
    int overlapping_launches = 0;  // that were enqueued at once, with a buffer in common
    int bad_frees = 0;

    int64_t largest_allocation = INT64_MAX;
    bool launches_fail = false;
};

CudaStandIn &cuda_driver();

}  // namespace spillway::test

#endif
