// The layer beside other libraries. scripts/bench.sh installs them, and builds and runs this.

#include <filesystem>

#include <iostream>

#include <CLI/CLI.hpp>

#include "bench/peers/dense_limits.h"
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

std::vector<std::string> files_in(const std::vector<std::string> &folders) {
    std::vector<std::string> paths;
    for (const std::string &folder : folders) {
        const size_t before = paths.size();
        for (const fs::directory_entry &entry : fs::directory_iterator(folder)) {
            if (entry.path().extension() == ".smtx") {
                paths.push_back(entry.path());
            }
        }
        if (paths.size() == before) {
            throw std::runtime_error(folder + " has no .smtx file");
        }
    }
    std::sort(paths.begin(), paths.end());
    return paths;
}

/** Each pass at this batch, and forward at the smaller ones. */
std::vector<Result> sweep(const std::vector<NamedPattern> &patterns, int batch, Layout layout,
                          const std::vector<Peer> &peers) {
    std::vector<Result> results;
    for (const NamedPattern &named : patterns) {
        const Problem problem(named, batch);
        for (const int threads : {1, 2}) {
            for (const Pass pass : all_passes) {
                results.push_back(measure(problem, pass, layout, threads, peers));
            }
        }
        for (const int smaller : model_batches) {
            if (smaller < batch) {
                results.push_back(measure(Problem(named, smaller), Pass::Forward, layout, 1, peers));
            }
        }
    }
    return results;
}

int run(int argc, char **argv) {
    CLI::App app("Times the sparse layer beside MKL, oneDNN, Eigen and PyTorch, on 1 thread and on 2.", "bench.sh");
    std::vector<std::string> folders;
    std::string layout_name = name_of(Layout::BatchMajor);
    std::string output;
    int batch = 256;
    bool is_check = false;
    app.add_option("FOLDER", folders, "Of .smtx files; by default, generated patterns")->check(CLI::ExistingDirectory);
    CLI::Option *check_flag = app.add_flag("--check", is_check, "Measure the targets too, and fail on a miss");
    app.add_option("--batch", batch, "256 by default")->check(CLI::PositiveNumber)->excludes(check_flag);
    app.add_option("--layout", layout_name, "batch-major by default")
        ->check(CLI::IsMember({name_of(Layout::BatchMajor), name_of(Layout::FeatureMajor)}))
        ->excludes(check_flag);
    app.add_option("--output", output, "The folder for the table, JSON and plot")->required()->take_last();
    app.add_flag("--avx2", "Hold everyone to AVX2");
    CLI11_PARSE(app, argc, argv);

    const std::vector<NamedPattern> patterns =
        folders.empty() ? generated_patterns() : read_patterns(files_in(folders));
    const Layout layout = layout_name == name_of(Layout::BatchMajor) ? Layout::BatchMajor : Layout::FeatureMajor;
    prepare_folder(output);
    std::vector<Peer> peers;
    for (const char *name : {"mkl", "mkl_dense", "onednn", SPILLWAY_EIGEN, "torch"}) {
        std::cout << peers.emplace_back(load_peer(module_of(name))).describe() << '\n';
    }
    std::cout.flush();

    std::vector<Result> results = is_check ? std::vector<Result>() : sweep(patterns, batch, layout, peers);
    const std::vector<Measure> measures = is_check ? measure_targets(patterns, peers, results) : std::vector<Measure>();
    const std::string break_evens = table_of_break_evens(layout, peers);
    std::cout << '\n'
              << table_of(results) << '\n'
              << table_of_peak_shares(results) << '\n'
              << break_evens << '\n'
              << (is_check ? table_of(measures) : "");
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
