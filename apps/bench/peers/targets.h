#ifndef SPILLWAY_APPS_BENCH_TARGETS_H
#define SPILLWAY_APPS_BENCH_TARGETS_H

/** \file
 * The speeds that the layer aims for on a CPU. docs/performance.md defines each.
 */

#include "bench/sweep.h"

namespace spillway::bench {

struct Measure {
    std::string name;
    /** On one thread, and on two. NaN where it is not taken. */
    std::array<double, 2> values;
    /** 0 for a figure that is only reported. */
    double target = 0;
    bool is_ceiling = false;

    bool is_missed() const;
};

/** The first peer must be the dense one. Appends the races against the peers to `results`. */
std::vector<Measure> measure_targets(const std::vector<NamedPattern> &patterns, const std::vector<Peer> &peers,
                                     std::vector<Result> &results);

std::string table_of(const std::vector<Measure> &measures);

/** In GFLOP/s on one thread, with the widest vectors that the program was compiled for. */
double fma_peak();

}  // namespace spillway::bench

#endif
