#ifndef SPILLWAY_APPS_BENCH_PEERS_DENSE_LIMITS_H
#define SPILLWAY_APPS_BENCH_PEERS_DENSE_LIMITS_H

/** \file
 * Where dense code wins, and whether the peers ran at their best.
 */

#include "bench/layer_case.h"

namespace spillway::bench {

/** Each contender's best share of one thread's peak rate of FMAs, counting all that it multiplies. */
std::string table_of_peak_shares(const LayerRows &rows);

/** The forward pass of generated layers from full to almost empty, at several batches, on one thread. */
std::vector<LayerCase> break_even_cases(Layout layout, const std::vector<std::string> &peers);

/** From their rows: the sparsity from which the layer beats each dense type, and from which the planner says so. */
std::string table_of_break_evens(Layout layout, const LayerRows &rows);

}  // namespace spillway::bench

#endif
