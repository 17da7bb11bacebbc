// A sweep's results as a table, JSON and a plot.

#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>

#include <unistd.h>

#include "bench/sweep.h"
#include "report/files.h"
#include "report/json.h"
#include "report/plot.h"
#include "report/table.h"

namespace spillway::bench {
namespace {

using text::with_decimals;

std::vector<std::string> names_in(const std::vector<Result> &results) {
    std::vector<std::string> names;
    for (const Result &result : results) {
        for (const Time &time : result.times) {
            if (std::find(names.begin(), names.end(), time.name) == names.end()) {
                names.push_back(time.name);
            }
        }
    }
    return names;
}

const Time *time_of(const Result &result, const std::string &name) {
    const auto found =
        std::find_if(result.times.begin(), result.times.end(), [&](const Time &time) { return time.name == name; });
    return found == result.times.end() ? nullptr : &*found;
}

std::string threads_of(const Result &result) {
    return result.threads == 0 ? "all" : std::to_string(result.threads);
}

std::string json_of(const std::vector<Result> &results) {
    using text::Json;
    Json cases = Json::array();
    for (const Result &result : results) {
        Json times = Json::array();
        for (const Time &time : result.times) {
            times.push_back({{"name", time.name},
                             {"way", time.way},
                             {"seconds", time.seconds},
                             {"gflops", result.gflops(time)},
                             {"packing_seconds", time.packing_seconds}});
        }
        const sparse::Pattern &pattern = result.named.pattern;
        cases.push_back({{"pattern", result.named.name},
                         {"rows", pattern.rows()},
                         {"columns", pattern.columns()},
                         {"nonzeros", pattern.nonzeros()},
                         {"block", {result.options.block.rows, result.options.block.columns}},
                         {"type", name_of(result.options.type)},
                         {"layout", name_of(result.layout)},
                         {"batch", result.batch},
                         {"threads", result.threads},
                         {"pass", name_of(result.pass)},
                         {"times", times}});
    }
    return text::written({{"results", cases}});
}

/** The geometric mean at each whole percent of sparsity. */
text::Series series_of(const std::vector<const Result *> &results, const std::string &name) {
    std::map<double, std::vector<double>> speeds;
    for (const Result *result : results) {
        if (const Time *time = time_of(*result, name)) {
            speeds[std::round(100 * result->named.sparsity())].push_back(result->gflops(*time));
        }
    }
    text::Series series{name, {}};
    for (const auto &[percent, each] : speeds) {
        series.points.push_back({percent, geometric_mean(each)});
    }
    return series;
}

std::string plot_of(const std::vector<Result> &results) {
    int batch = 0;
    for (const Result &result : results) {
        batch = std::max(batch, result.batch);
    }
    std::map<std::pair<int, Pass>, std::vector<const Result *>> panels;
    for (const Result &result : results) {
        if (result.batch == batch && result.options.block.rows == results.front().options.block.rows) {
            panels[{result.threads, result.pass}].push_back(&result);
        }
    }
    std::vector<text::Plot> plots;
    for (const auto &panel : panels) {
        const Result &first = *panel.second.front();
        const std::string title = name_of(first.pass) + ", batch " + std::to_string(batch) + ", " + threads_of(first) +
                                  (first.threads == 1 ? " thread" : " threads");
        plots.push_back({title, {"sparsity (%)"}, {"GFLOP/s on the nonzeros"}, {}});
        for (const std::string &name : names_in(results)) {
            plots.back().series.push_back(series_of(panel.second, name));
        }
    }
    return text::svg_of(plots);
}

}  // namespace

std::string table_of(const std::vector<Result> &results) {
    const std::vector<std::string> names = names_in(results);
    text::Row heads = {"pattern", "pass", "plan", "sparsity", "batch", "threads", "packing (ms)", "time (ms)"};
    heads.insert(heads.end(), names.begin(), names.end());
    heads.emplace_back(results.front().best_peer() != nullptr ? "speed-up" : "");
    std::vector<text::Row> rows = {heads};
    for (const Result &result : results) {
        const Time &ours = result.times.front();
        rows.push_back({result.named.name, name_of(result.pass), ours.way,
                        with_decimals(100 * result.named.sparsity(), 1) + "%", std::to_string(result.batch),
                        threads_of(result), with_decimals(ours.packing_seconds * 1e3, 2),
                        with_decimals(ours.seconds * 1e3, 3)});
        for (const std::string &name : names) {
            const Time *time = time_of(result, name);
            rows.back().push_back(time != nullptr ? with_decimals(result.gflops(*time), 1) : "-");
        }
        rows.back().push_back(result.best_peer() != nullptr ? with_decimals(result.speedup(), 2) : "");
    }
    return "Speeds are in GFLOP/s, counting only W's entries. Each result equals a float64 loop's.\n\n" +
           text::aligned(rows, "lll" + std::string(heads.size() - 3, 'r'));
}

void prepare_folder(const std::string &folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error || access(folder.c_str(), W_OK) != 0) {
        throw std::runtime_error(folder + ": can't write there: " + (error ? error.message() : std::strerror(errno)));
    }
}

void write_report(const std::string &folder, const std::vector<Result> &results) {
    text::write_report(folder + "/sparse", table_of(results), json_of(results), plot_of(results));
}

}  // namespace spillway::bench
