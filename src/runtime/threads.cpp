#include "runtime/threads.h"

#include <algorithm>

namespace spillway::runtime {

Threads fit_threads(const Limits &limits, const ThreadRequest &request) {
    const int64_t limit =
        request.max_threads > 0 ? std::min(request.max_threads, limits.max_threads) : limits.max_threads;
    const size_t first = request.has_lanes != 0 ? 1 : 0;
    Threads used = request.asked;
    for (size_t d = first; d < used.size(); d++) {
        used[d] = std::max<int64_t>(std::min({used[d], limits.max_thread_extents[d], limit}), 1);
    }
    // Cutting the longest side first leaves the most threads to the block's smaller stages.
    while (count_of(used) > limit) {
        size_t longest = first;
        for (size_t d = first; d < used.size(); d++) {
            longest = used[d] >= used[longest] ? d : longest;
        }
        if (used[longest] == 1) {
            break;
        }
        used[longest] = std::max((used[longest] + 1) / 2, limit / (count_of(used) / used[longest]));
    }
    // Rows of lanes can share a warp, whose shuffles need all of them to take the same steps.
    for (size_t d = 1; d < used.size() && request.has_lanes != 0; d++) {
        while (request.asked[d] % used[d] != 0) {
            used[d]--;
        }
    }
    return used;
}

}  // namespace spillway::runtime
