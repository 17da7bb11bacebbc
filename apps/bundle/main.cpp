// What the bundle's run script starts.

#include <CLI/CLI.hpp>

#include "bundle/agenda.h"
#include "bundle/patterns.h"
#include "report/escape.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;

struct ScratchFolder {
    ScratchFolder() {
        if (mkdtemp(path.data()) == nullptr) {
            throw std::runtime_error("could not make a folder in " + fs::temp_directory_path().string());
        }
    }
    ScratchFolder(const ScratchFolder &) = delete;
    ScratchFolder &operator=(const ScratchFolder &) = delete;
    ~ScratchFolder() {
        std::error_code ignored;
        fs::remove_all(path, ignored);
    }

    std::string path = fs::temp_directory_path() / "spillway-XXXXXX";
};

int run(int argc, char **argv) {
    Settings settings;
    std::string output = "spillway-gpu";
    std::string folder;
    std::vector<std::string> stages = Agenda::stage_names();
    int seconds = 0;
    CLI::App app("Times Spillway's GPU code, and checks each result against the CPU's.", "run");
    app.add_option("--device", settings.api, "cuda by default")->check(CLI::IsMember({"cuda", "opencl"}));
    app.add_option("--output", output, "The report's folder; spillway-gpu by default");
    const CLI::Option *has_folder =
        app.add_option("--patterns", folder, "A folder of patterns to time the layer on")->type_name("FOLDER");
    CLI::Option *only = app.add_option("--only", stages, "The stages to run, with commas; all by default")
                            ->delimiter(',')
                            ->check(CLI::IsMember(Agenda::stage_names()));
    const auto time_nothing = [&] { stages = {"checks", "sanitizer"}; };
    app.add_flag_callback("--checks-only", time_nothing, "Time nothing")->excludes(only);
    app.add_flag("--small-checks", settings.small_checks, "Skip the check on a 4096x2160 image");
    app.add_option("--seconds", seconds, "When to give up on what is left; 285 by default on CUDA")
        ->check(CLI::PositiveNumber);
    CLI11_PARSE(app, argc, argv);

    catch_interruptions();
    const bool is_cuda = settings.api == "cuda";
    // A CPU's OpenCL device is far slower than a GPU.
    seconds = seconds > 0 ? seconds : is_cuda ? 285 : 3600;
    const char *sanitizer = std::getenv("SPILLWAY_SANITIZER");
    settings.sanitizer = sanitizer != nullptr && is_cuda ? sanitizer : "";
    settings.bundle = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
    const fs::path own = settings.bundle / "patterns";
    const std::vector<bench::NamedPattern> patterns = *has_folder       ? patterns_in(folder)
                                                      : fs::exists(own) ? patterns_in(own)
                                                                        : default_patterns(!is_cuda);
    const ScratchFolder scratch;
    settings.scratch = scratch.path;
    bench::prepare_folder(fs::path(output) / "logs");

    Findings findings(settings.api, patterns);
    Runner runner(findings, output, seconds);
    Agenda agenda(settings, patterns, runner, findings);
    agenda.probe();
    runner.run(agenda.stages(stages));
    std::cout << '\n'
              << findings.summary() << findings.failures() << " failed. The report is in " << text::printable(output)
              << ".\n";
    return interruption() != 0 ? 128 + interruption() : findings.failures() == 0 ? 0 : 1;
}

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) {
    try {
        return spillway::bundle::run(argc, argv);
    } catch (const std::exception &error) {
        std::cerr << "run: " << spillway::text::printable(error.what()) << '\n';
        return 1;
    }
}
