#ifndef SPILLWAY_APPS_TIMING_H
#define SPILLWAY_APPS_TIMING_H

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <vector>

namespace spillway::workloads {

/** The best time of each contender, in seconds. They take turns, so that noise reaches them alike. */
inline std::vector<double> best_times(const std::vector<std::function<void()>> &contenders, int rounds) {
    using Clock = std::chrono::steady_clock;
    std::vector<double> best(contenders.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < rounds; round++) {
        for (size_t i = 0; i < contenders.size(); i++) {
            const Clock::time_point start = Clock::now();
            contenders[i]();
            best[i] = std::min(best[i], std::chrono::duration<double>(Clock::now() - start).count());
        }
    }
    return best;
}

}  // namespace spillway::workloads

#endif
