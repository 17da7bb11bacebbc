// What the bundle's run script starts.

#include <CLI/CLI.hpp>

#include "bundle/cases.h"
#include "report/text.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;

std::string variable(const char *name) {
    const char *value = std::getenv(name);
    return value != nullptr ? value : "";
}

/** With the most entries first. */
std::vector<bench::NamedPattern> patterns_for(const fs::path &folder, bool is_cuda) {
    std::vector<bench::NamedPattern> patterns =
        folder.empty() ? bench::generated_patterns() : bench::patterns_in(folder);
    if (folder.empty() && is_cuda) {
        // On the smaller ones, a fast GPU may only show what a launch costs.
        patterns.push_back(bench::generated_pattern(4096, 4096, 90));
    } else if (folder.empty()) {
        const auto is_slow = [](const bench::NamedPattern &named) { return named.pattern.nonzeros() >= 25000; };
        patterns.erase(std::remove_if(patterns.begin(), patterns.end(), is_slow), patterns.end());
    }
    std::stable_sort(patterns.begin(), patterns.end(), [](const bench::NamedPattern &a, const bench::NamedPattern &b) {
        return a.pattern.nonzeros() > b.pattern.nonzeros();
    });
    return patterns;
}

/** A stage that compares with the planner's choice brings the stage that times it. */
std::vector<bench::Case> cases_of(const std::vector<std::string> &stages, const Settings &settings) {
    const auto is_named = [&](const std::string &stage) {
        return std::count(stages.begin(), stages.end(), stage) != 0;
    };
    std::vector<bench::Case> chosen;
    for (const bench::Case &each : all_cases(settings)) {
        if (is_named(each.stage) || (each.stage == "layer" && (is_named("forced") || is_named("dense"))) ||
            (each.stage == "shapes" && is_named("more-shapes"))) {
            chosen.push_back(each);
        }
    }
    return chosen;
}

int run(int argc, char **argv) {
    Settings settings;
    std::string output = "spillway-gpu";
    std::string folder;
    std::vector<std::string> stages = stage_names;
    int seconds = 0;
    CLI::App app("Times Spillway's GPU code, and checks each result against the CPU's.", "run");
    app.add_option("--device", settings.api, "cuda by default")->check(CLI::IsMember({"cuda", "opencl"}));
    app.add_option("--output", output, "The report's folder; spillway-gpu by default");
    app.add_option("--patterns", folder, "A folder of patterns to time the layer on")->type_name("FOLDER");
    CLI::Option *only = app.add_option("--only", stages, "The stages to run, with commas; all by default")
                            ->delimiter(',')
                            ->check(CLI::IsMember(stage_names));
    app.add_flag_callback(
           "--checks-only",
           [&] {
               stages = {"checks", "sanitizer"};
           },
           "Time nothing")
        ->excludes(only);
    app.add_flag("--peers", settings.has_peers, "Time cuSPARSE and cuBLAS beside OpenCL too");
    app.add_flag("--small-checks", settings.small_checks, "Skip the check on a 4096x2160 image");
    app.add_option("--seconds", seconds, "When to give up on what is left; 285 by default on CUDA")
        ->check(CLI::PositiveNumber);
    // These two are for the sanitizer's cases, and for the script that builds the bundle.
    const CLI::Option *one_check = app.add_option("--small-check")->group("");
    const CLI::Option *copy = app.add_option("--copy-patterns-to")->group("");
    CLI11_PARSE(app, argc, argv);

    settings.bundle = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
    if (*one_check) {
        small_checks(settings).at(one_check->as<size_t>()).work({});
        // Halide's runtime would release its programs after the driver has gone.
        std::_Exit(0);
    }
    const bool is_cuda = settings.api == "cuda";
    const fs::path own = settings.bundle / "patterns";
    settings.patterns = patterns_for(folder.empty() && fs::exists(own) ? own : fs::path(folder), is_cuda);
    if (*copy) {
        for (const std::string &file : bench::matrix_files_in(folder)) {
            fs::copy(file, copy->as<std::string>());
        }
        return 0;
    }
    settings.has_peers = settings.has_peers || is_cuda;
    settings.sanitizer = is_cuda ? variable("SPILLWAY_SANITIZER") : "";
    settings.python = is_cuda ? variable("SPILLWAY_PYTHON") : "";
    // A CPU's OpenCL device is far slower than a GPU.
    seconds = seconds > 0 ? seconds : is_cuda ? 285 : 3600;

    const std::string logs = fs::path(output) / "logs";
    bench::prepare_folder(logs);
    try {
        const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(30);
        const auto is_late = [&] { return std::chrono::steady_clock::now() > limit; };
        bench::require_device(is_cuda ? sparse::Device::Cuda : sparse::Device::OpenCL, {is_late, logs + "/0.txt"});
    } catch (const std::runtime_error &error) {
        throw std::runtime_error(std::string("there is no GPU to run on: ") + error.what());
    }
    const auto save = [&](bench::Report &so_far) { return write_report(output, settings.api, so_far); };
    bench::Report report = run_cases(cases_of(stages, settings), {seconds, logs, save});
    std::cout << '\n'
              << save(report) << report.failures.size() << " failed. The report is in " << text::printable(output)
              << ".\n";
    return bench::interruption() != 0 ? 128 + bench::interruption() : report.failures.empty() ? 0 : 1;
}

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try { return spillway::bundle::run(argc, argv); } catch (const std::exception &error) {
    std::cerr << "run: " << spillway::text::printable(error.what()) << '\n';
    return 1;
}
