#ifndef SPILLWAY_APPS_BENCH_DENSE_LIMITS_H
#define SPILLWAY_APPS_BENCH_DENSE_LIMITS_H

/** \file
 * Where dense code wins, and whether the peers ran at their best.
 */

#include "bench/sweep.h"

namespace spillway::bench {

/** In GFLOP/s on one thread, with the widest vectors that the program was compiled for. */
double fma_peak();

/** Each contender's best share of that, on one thread, counting all that it multiplies. */
std::string table_of_peak_shares(const std::vector<Result> &results);

/** For several batches, the sparsity from which the forward pass beats each dense type, and from which the planner
 * says so. It races generated layers on one thread. */
std::string table_of_break_evens(Layout layout, const std::vector<Peer> &peers);

}  // namespace spillway::bench

#endif
