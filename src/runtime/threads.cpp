#include "runtime/threads.h"

#include <algorithm>
#include <functional>

#include "runtime/shared_memory.h"

namespace spillway::runtime {
namespace {

int64_t warps_around(int64_t threads) {
    return (threads + warp_threads - 1) / warp_threads * warp_threads;
}

}  // namespace

int64_t striding_threads(const Limits &limits, const ThreadRequest &request, int64_t tuned) {
    const int64_t limit =
        request.max_threads > 0 ? std::min(request.max_threads, limits.max_threads) : limits.max_threads;
    const Threads &asked = request.asked;
    const bool fits = std::equal(asked.begin(), asked.end(), limits.max_thread_extents.begin(), std::less_equal<>()) &&
                      count_of(asked) <= limit;
    if (fits && request.must_stride == 0 && tuned == 0) {
        return 0;
    }
    const int64_t wanted = std::min(tuned > 0 ? tuned : request.preferred, request.most);
    if (request.has_lanes == 0) {
        return in_whole_warps(std::min({wanted, limit, limits.max_thread_extents[0], warps_around(request.points)}));
    }
    int64_t rows = std::max<int64_t>(std::min({wanted, limit / asked[0], limits.max_thread_extents[1]}), 1);
    // Rows of lanes can share a warp, whose shuffles need all of them to take the same steps.
    while (request.points % rows != 0) {
        rows--;
    }
    return rows;
}

int64_t threads_for_occupancy(const Limits &limits, int64_t points, int64_t shared_bytes, int64_t most) {
    constexpr int64_t fewest = 128;
    constexpr double about_as_good = 0.95;
    const auto rate = [&](int64_t threads) {
        const int64_t passes = (points + threads - 1) / threads;
        return static_cast<double>(resident_blocks(limits, threads, shared_bytes)) / static_cast<double>(passes);
    };
    int64_t chosen = in_whole_warps(std::min(most, warps_around(points)));
    for (int64_t threads = chosen; threads >= fewest; threads -= warp_threads) {
        chosen = rate(chosen) < about_as_good * rate(threads) ? threads : chosen;
    }
    return chosen;
}

}  // namespace spillway::runtime
