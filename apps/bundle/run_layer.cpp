// The layer's part of the bundle.
// usage: run_layer opencl|cuda probe
//        run_layer opencl|cuda check PASS
//        run_layer opencl|cuda time PASS PEERS_MODULE|- OUTPUT_FOLDER

#include <iostream>

#include "bench/sweep.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

/** Goes on past a failure, and keeps its message. */
template<typename Action>
void attempt(std::vector<std::string> &problems, Action action) {
    try {
        action();
    } catch (const std::runtime_error &error) {
        problems.emplace_back(error.what());
    }
}

void check_every_schedule(sparse::Device device, Pass pass, std::vector<std::string> &problems) {
    struct Shape {
        sparse::Type type;
        int block, batch;
    };
    using sparse::Type;
    for (const auto &[type, block, batch] : {Shape{Type::Float32, 1, 132},
                                             {Type::Float32, 1, 5},
                                             {Type::Float32, 4, 36},
                                             {Type::Float16, 1, 36},
                                             {Type::BFloat16, 1, 36}}) {
        const Problem problem({"a small layer", workloads::uneven_pattern(300, 70, 0.1, 1, {block, block})}, batch,
                              {device, type, {block, block}});
        for (const sparse::Schedule schedule : sparse::Layer(problem.w, problem.options).schedules(pass)) {
            for (const Layout layout : both_layouts) {
                attempt(problems, [&] { check(problem, pass, enter_layer(problem, pass, layout, schedule)); });
            }
        }
    }
}

void time_every_schedule(sparse::Device device, Pass pass, const std::string &module, const std::string &folder,
                         std::vector<std::string> &problems) {
    std::vector<Peer> peers;
    if (module != "-") {
        std::cout << peers.emplace_back(load_peer(module)).describe() << '\n';
    }
    std::vector<Result> results;
    std::vector<NamedPattern> patterns = generated_patterns();
    // On the smaller ones, a fast GPU may only show what a launch costs.
    patterns.push_back({"generated_4096x4096_90", workloads::uneven_pattern(4096, 4096, 0.1, 1, {}, 0.5)});
    prepare_folder(folder);
    for (const NamedPattern &named : patterns) {
        // OpenCL is a rehearsal, and PoCL is slow.
        if (device == sparse::Device::Cuda || named.pattern.nonzeros() < 50000) {
            attempt(problems, [&] {
                const Problem problem(named, 256, {device, sparse::Type::Float32, {}});
                results.push_back(measure(problem, pass, Layout::FeatureMajor, 0, peers, true, &problems));
                write_report(folder, results);
            });
        }
    }
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char **argv) try {
    using namespace spillway;
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const sparse::Device device = arguments.at(0) == "cuda" ? sparse::Device::Cuda : sparse::Device::OpenCL;
    if (arguments.at(1) == "probe") {
        sparse::Layer(sparse::from_dense({1, 1, {1}}), {device, sparse::Type::Float32, {}}).wait();
        return 0;
    }
    const sparse::Pass pass = bench::all_passes.at(std::stoul(arguments.at(2)));
    std::vector<std::string> problems;
    if (arguments.at(1) == "check") {
        bench::check_every_schedule(device, pass, problems);
    } else {
        bench::time_every_schedule(device, pass, arguments.at(3), arguments.at(4), problems);
    }
    for (const std::string &problem : problems) {
        std::cerr << problem << '\n';
    }
    return problems.empty() ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
