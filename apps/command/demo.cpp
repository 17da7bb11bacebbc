#include "command/demo.h"

#include <cinttypes>
#include <cstdio>
#include <random>

#include <spillway/sparse/files.h>
#include <spillway/sparse/layer.h>

#include "support/timing.h"
#include "workloads/opencl_spy.h"
#include "workloads/passes.h"
#include "workloads/patterns.h"
#include "workloads/pipelines.h"

namespace spillway::command {
namespace {

using Halide::Buffer;
using Halide::Func;
using workloads::Schedule;

struct Variant {
    const char *name;
    Schedule schedule;
};

void compare_schedules() {
    constexpr int width = 1920;
    constexpr int height = 1080;
    constexpr int stages = 12;
    constexpr int radius = 2;
    const std::vector<Variant> variants = {{"compute_root", {Schedule::Root}},
                                           {"Heap", {Schedule::Fused, Halide::MemoryType::Heap}},
                                           {"Spillway's pool", {Schedule::Fused, MemoryType::Global}}};
    std::printf(
        "%d stencils of radius %d on a %dx%d image, on OpenCL. Fused, they overflow 48 KB of shared memory.\n\n",
        stages, radius, width, height);
    std::fflush(stdout);

    Buffer<uint32_t> image(width, height);
    std::mt19937 random(1);
    image.for_each_value([&](uint32_t &pixel) { pixel = static_cast<uint32_t>(random()); });
    image.set_host_dirty();
    Halide::ImageParam input(Halide::UInt(32), 2, "input");
    input.set(image);
    const Func padded = Halide::BoundaryConditions::repeat_edge(input);
    const Buffer<uint32_t> expected =
        workloads::stencil_chain(padded, stages, radius, {}).realize({width, height}, Halide::get_host_target());

    const Halide::Target target = Halide::get_host_target().with_feature(Halide::Target::OpenCL);
    Buffer<uint32_t> output(width, height);
    std::vector<std::function<void()>> runs;
    std::vector<int64_t> scratch_bytes;
    for (const Variant &variant : variants) {
        Func chain = workloads::stencil_chain(padded, stages, radius, variant.schedule);
        if (variant.schedule.kind == Schedule::Fused && variant.schedule.memory == MemoryType::Global) {
            enable(chain);
        }
        runs.emplace_back([chain, &output, &target]() mutable {
            chain.realize(output, target);
            output.device_sync();
        });
        output.fill(0);
        runs.back()();  // compiles, and puts the input and the output on the device
        output.copy_to_host();
        if (!std::equal(output.begin(), output.end(), expected.begin())) {
            throw std::runtime_error(std::string("the stencil chain is wrong under ") + variant.name);
        }
        release_pools();
        workloads::watch_gpu();
        runs.back()();
        output.copy_to_host();
        scratch_bytes.push_back(workloads::gpu_log().peak_bytes);
    }

    const std::vector<double> seconds = best_times(runs, 3);
    std::printf("  %-16s %10s %14s  %s\n", "schedule", "time (ms)", "scratch bytes", "result");
    for (size_t i = 0; i < variants.size(); i++) {
        std::printf("  %-16s %10.1f %14" PRId64 "  equals the CPU's\n", variants[i].name, seconds[i] * 1e3,
                    scratch_bytes[i]);
    }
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
