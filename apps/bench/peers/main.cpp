// The layer beside other libraries. scripts/bench.sh installs them, and builds and runs this.

#include <filesystem>

#include <iostream>

#include <CLI/CLI.hpp>

#include "bench/peers/peer.h"
#include "bench/peers/targets.h"

// MKL calls the function that this returns before it takes its fast paths. Its own says no on AMD's processors.
extern "C" auto mkl_serv_get_cpu_true() -> int (*)() {
    return [] { return 1; };
}

namespace spillway::bench {
namespace {

namespace fs = std::filesystem;

std::string module_of(const std::string &peer) {
    return fs::read_symlink("/proc/self/exe").replace_filename("libpeer_" + peer + ".so");
}

std::vector<std::string> files_in(const std::string &folder) {
    std::vector<std::string> paths;
    for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
        if (entry.path().extension() == ".smtx") {
            paths.push_back(entry.path());
        }
    }
    if (paths.empty()) {
        throw std::runtime_error(folder + " has no .smtx file");
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

std::vector<Result> sweep(const std::vector<NamedPattern> &patterns, int batch, const std::vector<Peer> &peers) {
    std::vector<Result> results;
    for (const NamedPattern &named : patterns) {
        const Problem problem(named, batch);
        for (const int threads : {1, 2}) {
            for (const Pass pass : all_passes) {
                results.push_back(measure(problem, pass, Layout::FeatureMajor, threads, peers));
            }
        }
    }
    return results;
}

int run(int argc, char **argv) {
    CLI::App app("Times the sparse layer beside MKL, Eigen, OpenBLAS and PyTorch, on 1 thread and on 2.", "bench.sh");
    std::string folder;
    std::string output;
    int batch = 256;
    bool is_check = false;
    app.add_option("FOLDER", folder, "Of .smtx files; by default, generated patterns")->check(CLI::ExistingDirectory);
    CLI::Option *check_flag = app.add_flag("--check", is_check, "Measure the targets too, and fail on a miss");
    app.add_option("--batch", batch, "256 by default")->check(CLI::PositiveNumber)->excludes(check_flag);
    app.add_option("--output", output, "The folder for the table, JSON and plot")->required()->take_last();
    app.add_flag("--avx2", "Hold everyone to AVX2");
    CLI11_PARSE(app, argc, argv);

    const std::vector<NamedPattern> patterns = folder.empty() ? generated_patterns() : read_patterns(files_in(folder));
    prepare_folder(output);
    std::vector<Peer> peers;
    for (const char *name : {"openblas", "mkl", SPILLWAY_EIGEN, "torch"}) {
        std::cout << peers.emplace_back(load_peer(module_of(name))).describe() << '\n';
    }
    std::cout << "FMA peak: " << fma_peak() << " GFLOP/s on one thread" << std::endl;

    std::vector<Result> results = is_check ? std::vector<Result>() : sweep(patterns, batch, peers);
    const std::vector<Measure> measures = is_check ? measure_targets(patterns, peers, results) : std::vector<Measure>();
    std::cout << '\n' << table_of(results) << '\n' << (is_check ? table_of(measures) : "");
    write_report(output, results);
    return std::any_of(measures.begin(), measures.end(), std::mem_fn(&Measure::is_missed)) ? 1 : 0;
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char **argv) {
    try {
        return spillway::bench::run(argc, argv);
    } catch (const std::exception &error) {
        std::cerr << "bench.sh: " << error.what() << '\n';
        return 2;
    }
}
