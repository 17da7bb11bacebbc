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
    /** Defines and schedules a new copy of the algorithm, with its parameters set, and not enabled. */
    std::function<Halide::Func()> build;
    /** For spillway::enable. With none, stock Halide compiles it. */
    std::optional<Options> options = Options();
};

struct CompareOptions {
    /** Of a float, as a fraction of the largest finite one in the reference. Integers must be equal. */
    double tolerance = 1e-4;
    /** Called with each variant's name before it is compiled. */
    std::function<void(const std::string &)> progress = {};
};

/** Realizes each variant on `target`, at `sizes`, and checks it against `reference`, which stock Halide runs on the
 * CPU. The variants take turns to be timed. One that fails or is wrong gets a row that says why. Frees the cached
 * pools, and must not run beside other pipelines, which it would count. */
Comparison compare(const Halide::Func &reference, const std::vector<ScheduleVariant> &variants,
                   const std::vector<int> &sizes, const Halide::Target &target, const CompareOptions &options = {});

}  // namespace spillway

#endif
