#include "command/commands.h"

#include <cstdio>

#include <spillway/sparse/files.h>

#include "bench/layer_case.h"
#include "pipelines/suite.h"
#include "report/text.h"
#include "workloads/patterns.h"

namespace spillway::command {
namespace {

using workloads::PipelineSchedule;

/** Spillway's schedule of a pipeline, and the best that stock Halide has within a GPU's 48 KB of shared memory. */
void contest(const std::string &title, const workloads::Workload &workload) {
    std::printf("%s\n", title.c_str());
    std::fflush(stdout);
    const auto build = [&](const PipelineSchedule &schedule) { return [=] { return workload.build(schedule); }; };
    std::vector<ScheduleVariant> variants = {
        {"compute_root", build({PipelineSchedule::Root}), std::nullopt},
        {"fused, in Heap", build({PipelineSchedule::Fused, Halide::MemoryType::Heap}), std::nullopt}};
    if (!workload.rival.empty()) {
        variants.push_back({workload.rival, build({PipelineSchedule::Rival}), std::nullopt});
    }
    variants.push_back({"fused, in Spillway's pool", build({PipelineSchedule::Fused})});
    const Halide::Target target = Halide::get_host_target().with_feature(Halide::Target::OpenCL);
    const std::vector<Measurement> rows = compare(workload.build({}), variants, workload.sizes, target).rows;
    std::printf("  %-26s %10s %14s  %s\n", "schedule", "time (ms)", "scratch bytes", "result");
    for (const Measurement &row : rows) {
        if (!row.problem.empty()) {
            throw std::runtime_error(row.pipeline + ", " + row.variant + ": " + row.problem);
        }
        std::printf("  %-26s %10.1f %14s  equals the CPU's\n", row.variant.c_str(), row.seconds * 1e3,
                    text::with_commas(row.scratch_bytes).c_str());
    }
    std::printf("\n");
}

void run_layer(const bench::NamedPattern &named) {
    const bench::LayerCase each{named, {}, 256, {sparse::Layout::FeatureMajor}};
    std::printf("\nA sparse layer of %d outputs, %d inputs and %d nonzeros (%s), at batch %d, on the CPU.\n\n",
                named.pattern.rows(), named.pattern.columns(), named.pattern.nonzeros(), named.name.c_str(),
                each.batch);
    timing_of(each).work([](const bench::Json &row) {
        for (const bench::Json &time : row.at("times")) {
            std::printf("  %-8s %8.3f ms %7.1f GFLOP/s  equals a plain loop's result\n",
                        row.at("pass").get<std::string>().c_str(), time.at("seconds").get<double>() * 1e3,
                        time.at("gflops").get<double>());
        }
    });
}

}  // namespace

void demo(const std::string &weights) {
    constexpr int largest_side = 1 << 17;
    const sparse::Pattern pattern =
        weights.empty() ? workloads::uneven_pattern(2048, 512, 0.1, 1) : sparse::read_matrix(weights).pattern();
    if (std::max(pattern.rows(), pattern.columns()) > largest_side) {
        throw std::runtime_error(weights + ": the demo takes at most " + std::to_string(largest_side) +
                                 " rows and columns");
    }
    try {
        bench::require_device(sparse::Device::OpenCL);
    } catch (const std::runtime_error &) {
        throw std::runtime_error("the demo needs an OpenCL device; on Debian, install pocl-opencl-icd");
    }
    std::printf("Two pipelines whose tiles overflow a GPU's 48 KB of shared memory, on OpenCL.\n\n");
    contest("For time: an average down and up each column of a 4096x1600 image, in strips of 205 KB.",
            workloads::scan_workload(4096));
    contest("For memory: 512 FFTs of 8,192 points, in tiles of 70 KB.", workloads::fft_workload(512));
    std::printf("Where tiles overlap widely, as in a long chain of stencils, compute_root wins on time.\n");
    run_layer({weights.empty() ? "generated" : weights, pattern});
}

}  // namespace spillway::command
