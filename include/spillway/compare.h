#ifndef SPILLWAY_COMPARE_H
#define SPILLWAY_COMPARE_H

/** \file
 * Checks and times schedules of one algorithm. Link Spillway::Schedule.
 */

#include <functional>
#include <optional>

#include <spillway/comparison.h>
#include <spillway/spillway.h>

namespace spillway {

struct ScheduleVariant {
    std::string name;
    /** Defines and schedules a new copy of the algorithm, with its parameters set, and not enabled. It can
     * return a Func. */
    std::function<Halide::Pipeline()> build;
    /** The Options to give spillway::enable. If there are none, stock Halide compiles the variant. */
    std::optional<Options> options = Options();
    /** Whether spillway::tune runs on it first. The others follow the process's own Tuning. */
    bool is_tuned = false;
};

struct CompareOptions {
    /** The pipeline's name in the results. By default, it is the name of the reference's first output. */
    std::string name = {};
    /** The error that a float may have, as a fraction of its reference value's magnitude plus the median magnitude.
     * Integers must be equal. */
    double tolerance = 1e-4;
    /** Called with each variant's name before it is compiled, which after a crash happens again. */
    std::function<void(const std::string &)> progress = {};
};

/** Realizes each variant on `target`, with every output at `sizes`, and checks it against `reference`, which stock
 * Halide runs on the CPU. The variants take turns to be timed. One that fails, is wrong or crashes gets a row that says
 * why. Memoized Funcs are measured with their cache full. It frees the cached pools, and must not run beside other
 * pipelines.
 *
 * The variants are all built first, in this process, so a parameter that they share has one value. They are compiled
 * and run in a forked process, so the caller does not see what their extern functions and handlers change. After a
 * crash each runs alone, and then the sound ones take turns again, or if that fails too, keep the times that they had
 * alone.
 *
 * A fork would break other threads and a GPU's driver. If the program has started either, the variants run in this
 * process, which then ends if one crashes. Halide's own threads don't count. */
Comparison compare(const Halide::Pipeline &reference, const std::vector<ScheduleVariant> &variants,
                   const std::vector<int> &sizes, const Halide::Target &target, const CompareOptions &options = {});

}  // namespace spillway

#endif
