// The layer beside other libraries. scripts/bench.sh installs them, and builds and runs this.

#include <filesystem>

#include <iostream>

#include <CLI/CLI.hpp>

#include "bench/peers/dense_limits.h"

// MKL calls the function that this returns before it takes its fast paths. Its own says no on AMD's processors.
extern "C" auto mkl_serv_get_cpu_true() -> int (*)() {
    return [] { return 1; };
}

namespace spillway::bench {
namespace {

namespace fs = std::filesystem;

const std::vector<Step> forward_only = {Step::Forward};

/** From one token to a prompt, with some that fill no vector. */
constexpr std::array small_batches = {1, 2, 4, 8, 16, 20, 32, 50};

/** Each pass at the case's batch on one thread and on two, and forward at the smaller batches. `is_full` adds the other
 * layout, whole steps, each schedule and the 16-bit types. */
void add_pattern(LayerCase each, bool is_full, std::vector<LayerCase> &cases) {
    const LayerCase given = each;
    if (is_full) {
        each.layouts.push_back(Layout::FeatureMajor);
        each.steps.insert(each.steps.end(), {Step::Training, Step::Changing});
        each.has_forced = true;
    }
    for (const int threads : {1, 2}) {
        each.threads = threads;
        cases.push_back(each);
    }
    std::vector<int> batches = {given.batch};
    for (const int batch : small_batches) {
        if (batch < given.batch) {
            LayerCase &small = cases.emplace_back(is_full && batch == 32 ? each : given);
            small.batch = batches.emplace_back(batch);
            small.threads = 1;
            small.steps = is_full ? given.steps : forward_only;
            small.has_forced = is_full && (batch == 1 || batch == 32);
        }
    }
    for (const int batch : is_full ? batches : std::vector<int>()) {
        for (const sparse::Type type : {sparse::Type::Float16, sparse::Type::BFloat16}) {
            cases.push_back({given.named, {sparse::Device::Cpu, type, {}}, batch, given.layouts, given.steps, 1});
        }
    }
}

/** Layers of blocks, and how a layer's speed and memory follow its size and its batch. */
void add_generated(const std::vector<std::string> &peers, std::vector<LayerCase> &cases) {
    for (const int threads : {1, 2}) {
        for (const int block : {4, 8, 16}) {
            for (const auto &[rows, columns] : {std::pair{512, 512}, {2048, 512}, {512, 2048}, {2048, 2048}}) {
                cases.push_back({generated_pattern(rows, columns, 90, {block, block}),
                                 {sparse::Device::Cpu, sparse::Type::Float32, {block, block}},
                                 256,
                                 {Layout::FeatureMajor},
                                 forward_only,
                                 threads,
                                 true,
                                 false,
                                 peers,
                                 false,
                                 "of blocks"});
            }
        }
        for (const auto &[rows, batch] : {std::pair{2048, 256}, {6476, 256}, {2048, 2560}, {2048, 10240}}) {
            LayerCase &each = cases.emplace_back(LayerCase{generated_pattern(rows, rows / 4, 90), {}, batch});
            each.threads = threads;
            each.group = each.named.name;
        }
    }
}

void run(int argc, char **argv) {
    CLI::App app("Times the sparse layer beside MKL, oneDNN, Eigen and PyTorch, on 1 thread and on 2.", "bench.sh");
    std::vector<std::string> folders;
    std::string layout_name = name_of(Layout::BatchMajor);
    std::string output;
    int batch = 256;
    bool is_full = false;
    app.add_option("FOLDER", folders, "Of matrices; by default, generated patterns")->check(CLI::ExistingDirectory);
    CLI::Option *full =
        app.add_flag("--full", is_full, "Also both layouts, whole steps, each schedule, 16 bits, blocks and scaling");
    app.add_option("--batch", batch, "256 by default")->check(CLI::PositiveNumber)->excludes(full);
    app.add_option("--layout", layout_name, "batch-major by default")
        ->check(CLI::IsMember({name_of(Layout::BatchMajor), name_of(Layout::FeatureMajor)}))
        ->excludes(full);
    app.add_option("--output", output, "The folder for the table, JSON and plot")->required()->take_last();
    app.add_flag("--avx2", "Hold everyone to AVX2");
    try {
        app.parse(argc, argv);
    } catch (const CLI::Success &help) {
        app.exit(help);
        return;
    }
    const Layout layout = layout_name == name_of(Layout::BatchMajor) ? Layout::BatchMajor : Layout::FeatureMajor;

    std::vector<Case> cases;
    std::vector<std::string> peers;
    for (const std::string name : {"mkl", "mkl_dense", "onednn", SPILLWAY_EIGEN, "torch"}) {
        const std::string module =
            peers.emplace_back(fs::read_symlink("/proc/self/exe").replace_filename("libpeer_" + name + ".so"));
        cases.push_back({"loading " + name, "peers",
                         [module](const Send &) { std::cout << load_peer(module).describe() << '\n'; }});
    }
    std::vector<LayerCase> layers;
    std::vector<std::string> files;
    for (const std::string &folder : folders) {
        const std::vector<std::string> found = matrix_files_in(folder);
        files.insert(files.end(), found.begin(), found.end());
    }
    for (const NamedPattern &named : files.empty() ? generated_patterns() : read_patterns(files)) {
        LayerCase each{named, {}, batch, {layout}};
        each.peers = peers;
        add_pattern(each, is_full, layers);
    }
    if (is_full) {
        add_generated(peers, layers);
    }
    prepare_folder(output);
    run_cases(std::exchange(cases, {})).require_success();
    for (const auto &[list, all] : {std::pair("layer", layers), {"break-even", break_even_cases(layout, peers)}}) {
        for (const LayerCase &each : all) {
            cases.emplace_back(timing_of(each)).list = list;
        }
    }

    Report report = run_cases(cases, saving_layers_to(output));
    const LayerRows rows = joined(report.lists["layer"]);
    std::cout << '\n'
              << table_of(rows) << '\n'
              << summary_of(rows) << '\n'
              << table_of_peak_shares(rows) << '\n'
              << table_of_break_evens(layout, joined(report.lists["break-even"]));
    report.require_success();
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char **argv) try {
    spillway::bench::run(argc, argv);
    return 0;
} catch (const std::exception &error) {
    std::cerr << "bench.sh: " << error.what() << '\n';
    return 2;
}
