#ifndef SPILLWAY_APPS_BENCH_SWEEP_H
#define SPILLWAY_APPS_BENCH_SWEEP_H

/** \file
 * Races on many problems, and their report.
 */

#include "bench/race.h"

namespace spillway::bench {

struct Result {
    NamedPattern named;
    Pass pass;
    int batch;
    sparse::LayerOptions options;
    Layout layout;
    /** 0 for one on each core. */
    int threads;
    double flops;
    /** Ours comes first. */
    std::vector<Time> times;

    double gflops(const Time &time) const;
    /** The best of the float32 peers, and of one role. Null if none ran. */
    // @{
    const Time *best_peer() const;
    const Time *best_of(Role role) const;
    // @}
    /** Over the best peer. */
    double speedup() const;
};

/** Shapes and sparsities of pruned Transformer and ResNet layers, with rows as uneven. */
std::vector<NamedPattern> generated_patterns(sparse::Block block = {});

std::vector<NamedPattern> read_patterns(const std::vector<std::string> &paths);

/** Prints a line of progress to stderr. `each_schedule` adds a contender for each that can be forced. */
Result measure(const Problem &problem, Pass pass, Layout layout, int threads, const std::vector<Peer> &peers,
               bool each_schedule = false);

double geometric_mean(const std::vector<double> &values);

/** Of the contenders, in the order of their first times. */
std::vector<std::string> names_in(const std::vector<Result> &results);

std::string table_of(const std::vector<Result> &results);
std::string json_of(const std::vector<Result> &results);

/** Makes the folder, so that a bad one is refused before the work. */
void prepare_folder(const std::string &folder);

/** Writes sparse.txt, sparse.json and sparse.svg. The plots have the results with the first one's block and layout:
 * against sparsity at the largest batch, and against the batch if it varies. */
void write_report(const std::string &folder, const std::vector<Result> &results);

}  // namespace spillway::bench

#endif
