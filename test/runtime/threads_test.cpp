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
    return limits;
}

TEST(FitThreads, KeepsWhatFitsAndFillsMostOfWhatDoesNot) {
    std::mt19937 random(1);
    const auto extent = [&] { return static_cast<int64_t>(1 + random() % (1U << (random() % 13))); };
    for (int draw = 0; draw < 5000; draw++) {
        ThreadRequest request;
        request.asked = {extent(), extent(), extent()};
        request.max_threads = draw % 2 == 0 ? 0 : extent();
        const int64_t limit = request.max_threads > 0 ? std::min<int64_t>(request.max_threads, 1024) : 1024;
        Threads longest = request.asked;
        const Threads used = fit_threads(gpu(), request);
        for (size_t d = 0; d < used.size(); d++) {
            longest[d] = std::min(longest[d], gpu().max_thread_extents[d]);
            ASSERT_TRUE(1 <= used[d] && used[d] <= longest[d]) << draw;
        }
        ASSERT_TRUE(count_of(longest) <= limit ? used == longest
                                               : count_of(used) <= limit && count_of(used) * 2 > limit)
            << draw;
    }
}

TEST(FitThreads, KeepsLanesWholeAndTheirRowsInStep) {
    ThreadRequest request;
    request.asked = {16, 98, 1};
    request.has_lanes = 1;
    EXPECT_EQ(fit_threads(gpu(), request), (Threads{16, 49, 1}));
    request.max_threads = 4;
    EXPECT_EQ(fit_threads(gpu(), request), (Threads{16, 1, 1}));
}

}  // namespace
}  // namespace spillway::runtime
