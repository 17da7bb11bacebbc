// How many threads a block runs with.

#include <random>

#include <gtest/gtest.h>

#include "runtime/threads.h"

namespace spillway::runtime {
namespace {

Limits gpu() {
    Limits limits;
    limits.max_threads = 1024;
    limits.max_thread_extents = {1024, 1024, 64};
    limits.threads_per_unit = 2048;
    limits.shared_per_unit = 228 << 10;
    return limits;
}

TEST(StridingThreads, AreNoneForWhatFitsAndWholeWarpsWithinEveryLimitForWhatDoesNot) {
    std::mt19937 random(1);
    const auto extent = [&] { return static_cast<int64_t>(1 + random() % (1U << (random() % 13))); };
    for (int draw = 0; draw < 5000; draw++) {
        ThreadRequest request;
        request.asked = {extent(), extent(), extent()};
        request.max_threads = draw % 2 == 0 ? 0 : extent();
        request.points = count_of(request.asked);
        request.preferred = extent();
        request.most = extent();
        const int64_t tuned = draw % 3 == 0 ? extent() : 0;
        const int64_t limit = request.max_threads > 0 ? std::min<int64_t>(request.max_threads, 1024) : 1024;
        const int64_t threads = striding_threads(gpu(), request, tuned);
        ASSERT_EQ(threads == 0, tuned == 0 && request.points <= limit && request.asked[2] <= 64) << draw;
        const int64_t allowed = std::min({limit, request.most, tuned > 0 ? tuned : request.preferred});
        ASSERT_TRUE(threads <= allowed && threads < request.points + warp_threads) << draw;
        ASSERT_TRUE(threads % warp_threads == 0 || allowed < warp_threads) << draw;
        ASSERT_TRUE(threads == 0 || threads + warp_threads > std::min(allowed, request.points)) << draw;
    }
}

TEST(StridingThreads, KeepLanesWholeAndTheirRowsInStep) {
    ThreadRequest request;
    request.asked = {16, 98, 1};
    request.has_lanes = 1;
    request.points = 98;
    request.preferred = request.most = 64;
    EXPECT_EQ(striding_threads(gpu(), request), 49);
    request.max_threads = 4;
    EXPECT_EQ(striding_threads(gpu(), request), 1);
}

TEST(ThreadsForOccupancy, AreFewerWhereMoreWouldIdleAndMoreWhereSharedMemoryLimitsTheBlocks) {
    EXPECT_EQ(threads_for_occupancy(gpu(), int64_t{34} * 34, 0, 512), 256);
    EXPECT_EQ(threads_for_occupancy(gpu(), int64_t{34} * 34, 100 << 10, 1024), 1024);
    EXPECT_EQ(threads_for_occupancy(gpu(), int64_t{116} * 116, 0, 512), 512);
    EXPECT_EQ(threads_for_occupancy(gpu(), 70, 0, 512), 96);
}

}  // namespace
}  // namespace spillway::runtime
