// Runs each of the bundle's cases in a process of its own, so that a crash or a hang costs only that case.

#include <chrono>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <CLI/CLI.hpp>

#include <spillway/comparison.h>

#include "bundle/case.h"
#include "bundle/process.h"
#include "report/json.h"
#include "report/table.h"
#include "support/output_file.h"

namespace spillway::bundle {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;
using text::Json;
using Command = std::vector<std::string>;

constexpr std::array pass_names = {"forward", "gradA", "gradW"};

struct Settings {
    std::string api = "cuda";
    std::string output = "spillway-gpu";
    std::string sanitizer;
    bool checks_only = false;
    bool small_checks = false;
    int seconds = 0;
};

/** A line with the geometric mean of the planner's speed over cuSPARSE's, if that ran. */
std::string over_cusparse(const Json &results) {
    double sum = 0;
    int count = 0;
    for (const Json &result : results) {
        for (const Json &time : result.at("times")) {
            if (time.at("name") == "cuSPARSE") {
                sum +=
                    std::log(time.at("seconds").get<double>() / result.at("times").at(0).at("seconds").get<double>());
                count++;
            }
        }
    }
    return count == 0 ? "" : "  Over cuSPARSE: " + text::with_decimals(std::exp(sum / count), 2) + "\n";
}

class Session {
public:
    explicit Session(Settings chosen)
        : settings(std::move(chosen)), bundle(fs::read_symlink("/proc/self/exe").parent_path().parent_path()),
          output(settings.output),
          cases(nlohmann::json::parse(std::ifstream(bundle / "data" / (settings.api + ".json")))) {
        std::string folder = fs::temp_directory_path() / "spillway-XXXXXX";
        if (mkdtemp(folder.data()) == nullptr) {
            throw std::runtime_error("could not make a folder in " + fs::temp_directory_path().string());
        }
        scratch = folder;
    }
    Session(const Session &) = delete;
    Session &operator=(const Session &) = delete;
    ~Session() {
        std::error_code ignored;
        fs::remove_all(scratch, ignored);
    }

    bool run() {
        const std::string no_device = run_process(layer_command({"probe"}), scratch / "log", 60);
        if (!no_device.empty()) {
            throw std::runtime_error("there is no GPU to run on: " + no_device);
        }
        fs::create_directories(output / "logs");
        if (!settings.sanitizer.empty()) {
            // Some virtual machines have a GPU that it does not support.
            const std::string refusal = spawn(under_sanitizer(layer_command({"probe"})), "sanitizer");
            if (!refusal.empty()) {
                std::cerr << "compute-sanitizer does not work here: " << refusal << '\n';
                settings.sanitizer.clear();
            }
        }
        run_checks();
        if (!settings.checks_only) {
            time_layer();
            time_schedules();
        }
        std::cout << '\n'
                  << write_report() << '\n'
                  << failures << " failed. The report is in " << output.string() << ".\n";
        return failures == 0;
    }

private:
    void run_checks() {
        for (size_t index = 0; index < cases.size(); index++) {
            const Case &each = cases[index];
            if (each.role == Role::LargeCheck && settings.small_checks) {
                std::cerr << each.pipeline << ", " << each.variant << ": skipped, as --small-checks asks\n";
            } else if (each.role != Role::Timed) {
                note_check(each.pipeline + ", " + each.variant, run_pipeline(index).problem);
            }
        }
        for (size_t pass = 0; pass < pass_names.size(); pass++) {
            const Command command = sanitized(layer_command({"check", std::to_string(pass)}));
            note_check(pass_names.at(pass) + std::string(", every schedule"),
                       spawn(command, std::string("check-") + pass_names.at(pass)));
        }
    }

    void time_layer() {
        const fs::path peers = bundle / "lib" / "libpeer_nvidia.so";
        for (size_t pass = 0; pass < pass_names.size(); pass++) {
            const std::string name = pass_names.at(pass);
            const auto time = [&](const std::string &module) {
                return spawn(layer_command({"time", std::to_string(pass), module, output / name}),
                             "time-" + name + (module == "-" ? "" : "-peers"));
            };
            const bool has_peers = settings.api == "cuda";
            const fs::path results = output / name / "sparse.json";
            fs::remove(results);
            note_check(name + (has_peers ? ", beside cuSPARSE and cuBLAS" : ", timed"),
                       time(has_peers ? peers.string() : "-"));
            if (has_peers && !fs::exists(results)) {
                note_check(name + ", timed", time("-"));
            }
            if (fs::exists(results)) {
                layer_results[name] = Json::parse(std::ifstream(results)).at("results");
                layer_tables << '\n'
                             << std::ifstream(output / name / "sparse.txt").rdbuf()
                             << over_cusparse(layer_results[name]);
            }
        }
    }

    void time_schedules() {
        for (size_t index = 0; index < cases.size(); index++) {
            const Case &each = cases[index];
            if (each.role == Role::Timed) {
                const Measurement &row = schedules.rows.emplace_back(run_pipeline(index));
                failures += row.problem.empty() || each.is_baseline ? 0 : 1;
                std::cerr << row.pipeline << ", " << row.variant << (row.problem.empty() ? "\n" : ": did not run\n");
                write_report();
            }
        }
    }

    /** After every case, so that an interruption loses little. Returns the tables. */
    std::string write_report() const {
        std::vector<text::Row> rows = {{"check", "result"}};
        for (const Json &check : checks) {
            const std::string problem = check.at("problem");
            rows.push_back({check.at("name"), problem.empty() ? "equals the CPU's" : problem});
        }
        std::string tables = std::to_string(sanitized_checks) + " checks ran under compute-sanitizer.\n\n" +
                             text::aligned(rows, "ll") + layer_tables.str() +
                             (schedules.rows.empty() ? "" : "\n" + schedules.table());
        const Json report = {{"device", settings.api},
                             {"sanitized_checks", sanitized_checks},
                             {"checks", checks},
                             {"layer", layer_results},
                             {"schedules", Json::parse(schedules.json()).at("rows")}};
        write_file(output / "report.txt", tables);
        write_file(output / "schedules.svg", schedules.svg());
        write_file(output / "report.json", text::written(report));
        return tables;
    }

    Measurement run_pipeline(size_t index) {
        const Case &each = cases[index];
        const fs::path file = scratch / ("row-" + std::to_string(index));
        const Command command = {bundle / "bin" / "run_pipeline", bundle,  settings.api,
                                 std::to_string(index),           scratch, file};
        const std::string problem =
            spawn(each.role == Role::SmallCheck ? sanitized(command) : command, "case-" + std::to_string(index));
        if (!problem.empty()) {
            return {each.pipeline, each.variant, problem};
        }
        const Json row = Json::parse(std::ifstream(file)).at("rows").at(0);
        return {each.pipeline,           each.variant,       row.at("problem"),     row.at("seconds"),
                row.at("scratch_bytes"), row.at("launches"), row.at("allocations"), row.at("compile_seconds")};
    }

    std::string spawn(const Command &command, const std::string &name) const {
        const double most_for_one = std::max(60.0, settings.seconds / 5.0);
        const double left = settings.seconds - seconds_spent();
        return left <= 0 ? "there was no time left; raise --seconds"
                         : run_process(command, output / "logs" / (name + ".txt"), std::min(left, most_for_one));
    }

    Command layer_command(Command arguments) const {
        arguments.insert(arguments.begin(), {bundle / "bin" / "run_layer", settings.api});
        return arguments;
    }

    double seconds_spent() const {
        return std::chrono::duration<double>(Clock::now() - start).count();
    }

    Command under_sanitizer(Command command) const {
        // Probing for a device or a pointer can fail by design, which is no fault of a kernel's.
        command.insert(command.begin(), {settings.sanitizer, "--error-exitcode", "1", "--report-api-errors", "no"});
        return command;
    }

    /** A slow sanitizer must leave time for the rest. */
    Command sanitized(const Command &command) {
        const bool is_wanted =
            !settings.sanitizer.empty() && (settings.checks_only || seconds_spent() < settings.seconds / 3.0);
        sanitized_checks += is_wanted ? 1 : 0;
        return is_wanted ? under_sanitizer(command) : command;
    }

    void note_check(const std::string &name, const std::string &problem) {
        checks.push_back({{"name", name}, {"problem", problem}});
        failures += problem.empty() ? 0 : 1;
        std::cerr << name << (problem.empty() ? ": right\n" : ": FAILED\n");
        write_report();
    }

    Settings settings;
    fs::path bundle, output, scratch;
    std::vector<Case> cases;
    Clock::time_point start = Clock::now();
    Json checks = Json::array();
    Json layer_results = Json::object();
    std::ostringstream layer_tables;
    Comparison schedules;
    int failures = 0;
    int sanitized_checks = 0;
};

}  // namespace
}  // namespace spillway::bundle

int main(int argc, char **argv) try {
    spillway::bundle::Settings settings;
    CLI::App app("Checks Spillway's GPU code against the CPU, then times it.", "run");
    app.add_option("--device", settings.api, "cuda by default")->check(CLI::IsMember({"cuda", "opencl"}));
    app.add_option("--output", settings.output, "The report's folder; spillway-gpu by default");
    app.add_flag("--checks-only", settings.checks_only, "Time nothing");
    app.add_flag("--small-checks", settings.small_checks, "Skip the check on a 4096x2160 image");
    app.add_option("--seconds", settings.seconds, "When to give up on what is left; 285 by default on CUDA")
        ->check(CLI::PositiveNumber);
    CLI11_PARSE(app, argc, argv);
    if (settings.seconds == 0) {
        // A CPU's OpenCL device is far slower than a GPU, and is not borrowed by the minute.
        settings.seconds = settings.api == "cuda" ? 285 : 3600;
    }
    const char *sanitizer = std::getenv("SPILLWAY_SANITIZER");
    settings.sanitizer = sanitizer != nullptr && settings.api == "cuda" ? sanitizer : "";
    return spillway::bundle::Session(settings).run() ? 0 : 1;
} catch (const std::exception &error) {
    std::cerr << "run: " << error.what() << '\n';
    return 1;
}
