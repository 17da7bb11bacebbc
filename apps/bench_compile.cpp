// Times compiling a fused chain of 32 stencils of run-time radius to an object file, with automatic
// spill and with stock Halide.

#include <cstdio>

#include <spillway/spillway.h>

#include "support/timing.h"

namespace {

using namespace Halide;

void compile(Target::Feature api, bool with_spillway) {
    const Var x("x");
    const Var y("y");
    const Var xo("xo");
    const Var yo("yo");
    const Var xi("xi");
    const Var yi("yi");
    const Param<int> radius("radius", 1, 0, 64);
    const ImageParam input(Float(32), 2, "input");
    std::vector<Func> chain = {BoundaryConditions::repeat_edge(input)};
    for (int stage = 0; stage < 32; stage++) {
        const Func last = chain.back();
        // One-sided: with taps at both x - radius and x + radius, stock Halide takes many minutes.
        chain.emplace_back()(x, y) = last(x, y) + last(x + radius, y) + last(x, y + radius);
    }
    Func output = chain.back().gpu_tile(x, y, xo, yo, xi, yi, 16, 16);
    for (size_t stage = 1; stage + 1 < chain.size(); stage++) {
        chain[stage].compute_at(output, xo).tile(x, y, xi, yi, 16, 16, TailStrategy::GuardWithIf).gpu_threads(xi, yi);
    }
    if (with_spillway) {
        spillway::enable(output);
    }
    const Internal::TemporaryFile object("chain", ".o");
    output.compile_to_object(object.pathname(), {input, radius}, "chain",
                             get_host_target().with_feature(api).with_feature(Target::NoRuntime));
}

}  // namespace

int main() try {
    for (const Target::Feature api : {Target::OpenCL, Target::CUDA}) {
        const std::vector<double> seconds =
            spillway::best_times({[&] { compile(api, false); }, [&] { compile(api, true); }});
        std::printf("%s: stock %.2f s, Spillway %.2f s, ratio %.2f\n", Target::feature_to_name(api).c_str(), seconds[0],
                    seconds[1], seconds[1] / seconds[0]);
        std::fflush(stdout);
    }
    return 0;
} catch (const Halide::Error &error) {
    std::fprintf(stderr, "%s", error.what());
    return 1;
}
