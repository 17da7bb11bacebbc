#ifndef SPILLWAY_SUPPORT_TIMING_H
#define SPILLWAY_SUPPORT_TIMING_H

/** \file
 * The one timer of spillway::compare and of every benchmark.
 */

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <thread>
#include <vector>

namespace spillway {

template<typename Run>
double seconds_of(const Run &run) {
    const auto start = std::chrono::steady_clock::now();
    run();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/** The best time of each run, in seconds. They take turns, so that a machine's noise reaches them alike, until they
 * have had `seconds_each` on average and at least three turns. A turn repeats a short run, so that its caches and
 * threads are warm. `before_turn` is given the run's index, and is not timed. */
inline std::vector<double> best_times(const std::vector<std::function<void()>> &runs, double seconds_each = 0.05,
                                      const std::function<void(size_t)> &before_turn = {}) {
    constexpr int least_turns = 3;
    constexpr double least_turn_seconds = 2e-3;
    constexpr double long_run_seconds = 50e-3;
    std::vector<double> best(runs.size(), std::numeric_limits<double>::infinity());
    double left = seconds_each * static_cast<double>(runs.size());
    for (int turn = 0; turn < least_turns || left > 0; turn++) {
        for (size_t i = 0; i < runs.size(); i++) {
            if (before_turn) {
                before_turn(i);
            }
            // Long enough for the idle threads of the last run to stop spinning.
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            double spent = 0;
            for (int count = 0; spent < (count < 2 ? long_run_seconds : least_turn_seconds); count++) {
                const double seconds = seconds_of(runs[i]);
                best[i] = std::min(best[i], seconds);
                spent += seconds;
            }
            left -= spent;
        }
    }
    return best;
}

}  // namespace spillway

#endif
