#include "command/demo.h"

#include <cstdio>

#include <spillway/sparse/files.h>
#include <spillway/sparse/layer.h>

#include "report/table.h"
#include "support/timing.h"
#include "workloads/opencl_spy.h"
#include "workloads/passes.h"
#include "workloads/patterns.h"
#include "workloads/suite.h"

namespace spillway::command {
namespace {

using workloads::Schedule;

/** Spillway's schedule of a pipeline, and the best that stock Halide has within a GPU's 48 KB of shared memory. */
void contest(const std::string &title, const workloads::Workload &workload) {
    std::printf("%s\n", title.c_str());
    std::fflush(stdout);
    const auto build = [&](const Schedule &schedule) { return [=] { return workload.build(schedule); }; };
    std::vector<ScheduleVariant> variants = {
        {"compute_root", build({Schedule::Root}), std::nullopt},
        {"fused, in Heap", build({Schedule::Fused, Halide::MemoryType::Heap}), std::nullopt}};
    if (!workload.rival.empty()) {
        variants.push_back({workload.rival, build({Schedule::Rival}), std::nullopt});
    }
    variants.push_back({"fused, in Spillway's pool", build({Schedule::Fused})});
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

void compare_schedules() {
    std::printf("Two pipelines whose tiles overflow a GPU's 48 KB of shared memory, on OpenCL.\n\n");
    contest("For time: an average down and up each column of a 4096x1600 image, in strips of 205 KB.",
            workloads::scan_workload(4096));
    contest("For memory: 512 FFTs of 8,192 points, in tiles of 70 KB.", workloads::fft_workload(512));
    std::printf("Where tiles overlap widely, as in a long chain of stencils, compute_root wins on time.\n");
}

void run_layer(const sparse::Pattern &pattern, const std::string &source) {
    constexpr int batch = 256;
    sparse::Layer layer(workloads::random_matrix(pattern, 1));
    const auto tensor = [](int features, unsigned seed) {
        sparse::Tensor made(batch, features, sparse::Type::Float32, sparse::Layout::FeatureMajor);
        made.assign(workloads::random_values(static_cast<size_t>(features) * batch, seed));
        return made;
    };
    workloads::Operands operands = workloads::operands_for(layer, tensor(layer.inputs(), 2), tensor(layer.outputs(), 3),
                                                           sparse::Layout::FeatureMajor);
    std::vector<double> seconds;
    for (const sparse::Pass pass : workloads::all_passes) {
        seconds.push_back(best_times({[&] { operands.run(layer, pass); }}, 50).front());
        if (operands.error(pass, layer.weights()) > 1) {
            throw std::runtime_error("the sparse layer is wrong on " + source);
        }
    }
    std::printf("\nA sparse layer of %d outputs, %d inputs and %d nonzeros (%s), at batch %d, on the CPU.\n\n",
                pattern.rows(), pattern.columns(), pattern.nonzeros(), source.c_str(), batch);
    const std::array<const char *, 3> names = {"forward", "gradA", "gradW"};
    for (size_t i = 0; i < names.size(); i++) {
        std::printf("  %-8s %8.3f ms %7.1f GFLOP/s  equals a plain loop's result\n", names[i], seconds[i] * 1e3,
                    2e-9 * pattern.nonzeros() * batch / seconds[i]);
    }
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
    if (!workloads::has_opencl_device()) {
        throw std::runtime_error("the demo needs an OpenCL device; on Debian, install pocl-opencl-icd");
    }
    compare_schedules();
    run_layer(pattern, weights.empty() ? "generated" : weights);
}

}  // namespace spillway::command
