#ifndef SPILLWAY_APPS_BENCH_RACE_H
#define SPILLWAY_APPS_BENCH_RACE_H

/** \file
 * Contenders for one pass of one problem, and how they are checked and timed.
 */

#include <functional>

#include "bench/problem.h"
#include "report/json.h"

namespace spillway::bench {

/** What kind of code a contender is. Only the first four compute in float32. */
enum class Role { Planned, Forced, Sparse, Dense, DenseBFloat16, DenseFloat16, DenseTf32, Sparse16Bit };

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
NLOHMANN_JSON_SERIALIZE_ENUM(Role, {{Role::Planned, "planned"},
                                    {Role::Forced, "forced"},
                                    {Role::Sparse, "sparse float32"},
                                    {Role::Dense, "dense float32"},
                                    {Role::DenseBFloat16, "dense bfloat16"},
                                    {Role::DenseFloat16, "dense float16"},
                                    {Role::DenseTf32, "dense TF32"},
                                    {Role::Sparse16Bit, "sparse 16-bit"}})

struct Contender {
    /** Of those that share a name, only the fastest is reported. */
    std::string name;
    /** Its layout, routine or schedule. */
    std::string way;
    std::function<void()> run;
    /** Batch-major, or in the pattern's order. */
    std::function<std::vector<float>()> result;
    double packing_seconds = 0;
    /** Of the pass, in one `run`. */
    int repeats = 1;
    Role role = Role::Sparse;
    /** Stands in for the check of `result`. */
    std::function<bool()> is_right = {};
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

using Times = std::vector<Time>;

/** Of those that share its name. */
void keep_if_fastest(Times &times, const Time &time);

/** Returns a time for each name, in order. A contender that is wrong gets none, and is added to `wrong`. */
Times race(const Problem &problem, Pass pass, const std::vector<Contender> &contenders, std::string &wrong);

}  // namespace spillway::bench

#endif
