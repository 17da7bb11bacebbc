#ifndef SPILLWAY_EXAMPLES_SUITE_H
#define SPILLWAY_EXAMPLES_SUITE_H

/** \file
 * The pipelines and the variants that `spillway bench schedules` and the GPU bundle measure.
 */

#include <spillway/compare.h>
#include <spillway/sparse/matrix.h>

#include "pipelines/pipelines.h"

namespace spillway::workloads {

struct Workload {
    std::vector<int> sizes;
    /** Its inputs are set, to the same values at every call. */
    std::function<Halide::Func(const PipelineSchedule &)> build;
    bool is_ragged = false;
    /** What its Schedule::Rival is called; empty if it has none. */
    std::string rival = {};
};

/** The whole output, for Func::set_estimates. */
Halide::Region region_of(const Workload &workload);

const std::vector<std::string> &workload_names();

Workload make_workload(const std::string &name);

Workload chain_workload(int width, int height, int stages, int tile = 64);
Workload attention_workload(int keys);
Workload fft_workload(int signals);
Workload scan_workload(int width);
Workload median_workload(int width, int height);
/** A row of `edges` lists a node's neighbours. */
Workload graph_workload(const sparse::Pattern &edges);

/** The one variant of Spillway's that may not fit. */
constexpr const char *shared_variant = "shared memory";

/** The sweep of slots is in multiples of the device's compute units. */
std::vector<ScheduleVariant> variants_of(const Workload &workload, bool on_gpu, const Device &device);

}  // namespace spillway::workloads

#endif
