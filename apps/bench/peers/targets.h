#ifndef SPILLWAY_APPS_BENCH_TARGETS_H
#define SPILLWAY_APPS_BENCH_TARGETS_H

/** \file
 * The speeds that the layer aims for on a CPU. docs/performance.md defines each.
 */

#include "bench/sweep.h"

namespace spillway::bench {

/** From one token to a prompt, with some that fill no strip. */
inline constexpr std::array model_batches = {1, 2, 4, 8, 16, 20, 32, 50, 256};

struct Measure {
    std::string name;
    /** On one thread, and on two. The second is NaN where it is not taken. */
    std::array<double, 2> values;
    /** 0 for a figure that is only reported. */
    double target = 0;
    bool is_ceiling = false;

    bool is_missed() const;
};

/** Appends the races against the peers to `results`. */
std::vector<Measure> measure_targets(const std::vector<NamedPattern> &patterns, const std::vector<Peer> &peers,
                                     std::vector<Result> &results);

std::string table_of(const std::vector<Measure> &measures);

}  // namespace spillway::bench

#endif
