// Prints the memory plan of a fused stencil chain that has no store_in, for an H100 that
// is held to 48 KB of shared memory. With an argument, also writes the plan to that path plus .txt, .json and .svg.

#include <iostream>

#include "pipelines/pipelines.h"

int main(int argc, char **argv) try {
    using namespace spillway;
    Halide::ImageParam input(Halide::UInt(32), 2, "input");
    input.set_estimates({{0, 3840}, {0, 2160}});
    Halide::Func chain = workloads::stencil_chain(Halide::BoundaryConditions::repeat_edge(input), 9, 2,
                                                  {workloads::PipelineSchedule::Fused, Halide::MemoryType::Auto});
    chain.set_estimates({{0, 3840}, {0, 2160}});
    Options options;
    options.shared_limit = 48 << 10;
    enable(chain, options);

    const MemoryPlan plan = explain(chain, Halide::get_host_target().with_feature(Halide::Target::CUDA), Device());
    std::cout << plan.table();
    if (argc > 1) {
        plan.write(argv[1]);
    }
    return 0;
} catch (const Halide::Error &error) {
    std::cerr << error.what();
    return 1;
}
