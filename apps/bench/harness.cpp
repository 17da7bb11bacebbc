#include "bench/harness.h"

#include <chrono>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>

#include <unistd.h>

#include "report/text.h"

namespace spillway::bench {
namespace {

using Clock = std::chrono::steady_clock;

volatile sig_atomic_t caught_signal = 0;

void record(const Case &each, const std::string &problem, Report &report) {
    if (!problem.empty() && !each.row_on_failure.is_null()) {
        report.lists[each.list].emplace_back(each.row_on_failure)["problem"] = problem;
    } else if (!problem.empty() || each.list == "checks") {
        report.lists["checks"].push_back({{"name", each.name}, {"problem", problem}});
    }
    if (!problem.empty() && !each.may_fail) {
        report.failures[each.name] = problem;
    }
}

}  // namespace

void Report::require_success() const {
    if (!failures.empty()) {
        throw std::runtime_error(failures.begin()->first + ": " + failures.begin()->second);
    }
}

Report run_cases(const std::vector<Case> &cases, const RunOptions &options) {
    // Whoever started us may ignore this signal, which would discard each case's status.
    std::signal(SIGCHLD, SIG_DFL);
    for (const int each : options.seconds > 0 ? std::vector{SIGHUP, SIGINT, SIGTERM} : std::vector<int>()) {
        // As under nohup.
        if (std::signal(each, SIG_IGN) != SIG_IGN) {
            std::signal(each, [](int signal) { caught_signal = signal; });
        }
    }
    const Clock::time_point end = Clock::now() + std::chrono::seconds(options.seconds);
    const auto is_over = [&] { return options.seconds > 0 && (caught_signal != 0 || Clock::now() >= end); };
    Report report;
    std::set<std::string> failed;
    int started = 0;
    for (const Case &each : cases) {
        if (failed.count(each.needs) != 0) {
            continue;
        }
        comparing::ProcessOptions process;
        if (options.seconds > 0) {
            const auto limit = Clock::now() + std::chrono::seconds(std::max(30, options.seconds / 10)) * each.patience;
            process.is_out_of_time = [&, limit] { return is_over() || Clock::now() >= limit; };
        }
        std::string problem = "there was no time left; raise --seconds";
        if (!is_over()) {
            process.log =
                options.log_folder.empty() ? "" : options.log_folder + "/" + std::to_string(++started) + ".txt";
            const auto keep = [&](const Json &row) { report.lists[each.list].push_back(row); };
            problem = run_in_process(each.work, keep, process).problem;
        }
        if (!problem.empty() && is_over()) {
            report.not_run[each.stage].push_back(each.name);
            if (each.is_required) {
                record(each, problem, report);
            }
            continue;
        }
        record(each, problem, report);
        if (!problem.empty()) {
            failed.insert(each.name);
        }
        if (options.save) {
            options.save(report);
        }
        const std::string line = text::printable(each.name + (problem.empty() ? "" : ": " + problem)) + '\n';
        std::cerr << line;
        std::ofstream(process.log, std::ios::app) << line;
    }
    return report;
}

int interruption() {
    return caught_signal;
}

void prepare_folder(const std::string &folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error || access(folder.c_str(), W_OK) != 0) {
        throw std::runtime_error(folder + ": can't write there: " + (error ? error.message() : std::strerror(errno)));
    }
}

double geometric_mean(const std::vector<double> &values) {
    double sum = 0;
    for (const double value : values) {
        sum += std::log(value);
    }
    return std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace spillway::bench
