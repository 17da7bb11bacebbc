#ifndef SPILLWAY_APPS_BENCH_PEER_H
#define SPILLWAY_APPS_BENCH_PEER_H

/** \file
 * Each peer is a module of its own, since PyTorch has a copy of MKL inside it.
 */

#include "bench/race.h"
#include "support/timing.h"

extern "C" const spillway::bench::Peer *spillway_peer();

namespace spillway::bench {

constexpr const char *dense_name = "OpenBLAS dense";

inline std::function<std::vector<float>()> values_of(const Array &array) {
    return [array] { return array.view().values(); };
}

}  // namespace spillway::bench

#endif
