#ifndef SPILLWAY_SUPPORT_TIMING_H
#define SPILLWAY_SUPPORT_TIMING_H

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <vector>

namespace spillway {

template<typename Run>
double seconds_of(const Run &run) {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/** The best time of each contender, in seconds. They take turns, so that noise reaches them alike. */
inline std::vector<double> best_times(const std::vector<std::function<void()>> &contenders, int rounds) {
    std::vector<double> best(contenders.size(), std::numeric_limits<double>::infinity());
    for (int round = 0; round < rounds; round++) {
        for (size_t i = 0; i < contenders.size(); i++) {
            best[i] = std::min(best[i], seconds_of(contenders[i]));
        }
    }
    return best;
}

}  // namespace spillway

#endif
