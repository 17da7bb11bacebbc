#ifndef SPILLWAY_APPS_BENCH_RACE_H
#define SPILLWAY_APPS_BENCH_RACE_H

/** \file
 * Contenders for one pass of one problem, and how they are checked and timed.
 */

#include <functional>

#include "bench/problem.h"

namespace spillway::bench {

/** Only the first two compute in float32. The others may round operands and partial sums. */
enum class Role { Sparse, Dense, DenseBFloat16, DenseFloat16, DenseTf32, Sparse16Bit };

struct Contender {
    /** Of those that share a name, only the fastest is reported. */
    std::string name;
    /** Its layout, routine or schedule. */
    std::string way;
    std::function<void()> run;
    /** Batch-major, or in the pattern's order. */
    std::function<std::vector<float>()> result;
    double packing_seconds = 0;
    int64_t packed_bytes = 0;
    /** Of the pass, in one `run`. */
    int repeats = 1;
    Role role = Role::Sparse;
};

/** Another library. */
struct Peer {
    /** Its version, and the code path that it takes here. */
    std::function<std::string()> describe;
    std::function<void(int)> set_threads;
    /** Each way that it has to run the pass on operands of that layout. The problem outlives them. */
    std::function<std::vector<Contender>(const Problem &, Pass, Layout)> enter;
};

/** Of a module that defines spillway_peer. */
Peer load_peer(const std::string &path);

/** A GPU takes passes in bursts, so that waiting for it is not most of their time. */
constexpr int gpu_repeats = 20;

struct Time {
    std::string name;
    std::string way;
    double seconds;
    double packing_seconds;
    Role role;
};

/** Null if there is none. */
const Time *time_of(const std::vector<Time> &times, const std::string &name);

/** Of those that share its name. */
void keep_if_fastest(std::vector<Time> &times, const Time &time);

constexpr const char *our_name = "Spillway";

/** The layer, through its public API. */
Contender enter_layer(const Problem &problem, Pass pass, Layout layout,
                      sparse::Schedule forced = sparse::Schedule::Automatic);

/** Layer::backward, as a contender for gradA and one for gradW that share their run. */
std::pair<Contender, Contender> enter_backward(const Problem &problem, Layout layout);

/** Throws unless its latest result is right. */
void check(const Problem &problem, Pass pass, const Contender &contender);

/** The best time of each, in seconds. They take turns in short bursts, so that noise reaches them alike and each
 * runs with its caches and threads warm. */
std::vector<double> time_in_turns(const std::vector<std::function<void()>> &runs);

/** Returns a time for each name, in order. Throws if a result is wrong, unless there are `problems` to note it in. */
std::vector<Time> race(const Problem &problem, Pass pass, const std::vector<Contender> &contenders,
                       std::vector<std::string> *problems = nullptr);

}  // namespace spillway::bench

#endif
