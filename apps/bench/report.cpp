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

std::string threads_of(const Result &result) {
    return result.threads == 0 ? "all" : std::to_string(result.threads);
}

/** A series for each name, of its geometric mean at each x. */
text::Plot plot_against(const text::Axis &axis, const std::function<double(const Result &)> &x_of,
                        const std::string &title, const std::vector<const Result *> &shown,
                        const std::vector<std::string> &names) {
    const Result &first = *shown.front();
    text::Plot plot{title + ", " + threads_of(first) + (first.threads == 1 ? " thread" : " threads"),
                    axis,
                    {"GFLOP/s on the nonzeros"},
                    {}};
    for (const std::string &name : names) {
        std::map<double, std::vector<double>> speeds;
        for (const Result *result : shown) {
            if (const Time *time = time_of(result->times, name)) {
                speeds[x_of(*result)].push_back(result->gflops(*time));
            }
        }
        plot.series.push_back({name, {}});
        for (const auto &[x, each] : speeds) {
            plot.series.back().points.push_back({x, geometric_mean(each)});
        }
    }
    return plot;
}

std::string plot_of(const std::vector<Result> &results) {
    const auto by_batch = [](const Result &a, const Result &b) { return a.batch < b.batch; };
    const auto [least, most] = std::minmax_element(results.begin(), results.end(), by_batch);
    std::map<std::pair<int, Pass>, std::vector<const Result *>> at_largest;
    std::map<int, std::vector<const Result *>> forwards;
    for (const Result &result : results) {
        if (result.options.block.rows != results.front().options.block.rows ||
            result.layout != results.front().layout) {
            continue;
        }
        if (result.batch == most->batch) {
            at_largest[{result.threads, result.pass}].push_back(&result);
        }
        if (result.pass == Pass::Forward && least->batch < most->batch) {
            forwards[result.threads].push_back(&result);
        }
    }
    const std::vector<std::string> names = names_in(results);
    std::vector<text::Plot> plots;
    plots.reserve(at_largest.size() + forwards.size());
    const auto percent = [](const Result &result) { return std::round(100 * result.named.sparsity()); };
    for (const auto &[key, shown] : at_largest) {
        const std::string title = name_of(key.second) + ", batch " + std::to_string(most->batch);
        plots.push_back(plot_against({"sparsity (%)"}, percent, title, shown, names));
    }
    for (const auto &[threads, shown] : forwards) {
        plots.push_back(
            plot_against({"batch", true}, std::mem_fn(&Result::batch), name_of(Pass::Forward), shown, names));
    }
    return text::svg_of(plots);
}

}  // namespace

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

std::string table_of(const std::vector<Result> &results) {
    const std::vector<std::string> names = names_in(results);
    text::Row heads = {"pattern", "pass",    "layout",       "plan",     "sparsity",
                       "batch",   "threads", "packing (ms)", "time (ms)"};
    heads.insert(heads.end(), names.begin(), names.end());
    heads.emplace_back(results.front().best_peer() != nullptr ? "speed-up" : "");
    std::vector<text::Row> rows = {heads};
    for (const Result &result : results) {
        const Time &ours = result.times.front();
        rows.push_back({result.named.name, name_of(result.pass), name_of(result.layout), ours.way,
                        with_decimals(100 * result.named.sparsity(), 1) + "%", std::to_string(result.batch),
                        threads_of(result), with_decimals(ours.packing_seconds * 1e3, 2),
                        with_decimals(ours.seconds * 1e3, 3)});
        for (const std::string &name : names) {
            const Time *time = time_of(result.times, name);
            rows.back().push_back(time != nullptr ? with_decimals(result.gflops(*time), 1) : "-");
        }
        rows.back().push_back(result.best_peer() != nullptr ? with_decimals(result.speedup(), 2) : "");
    }
    return "Speeds are in GFLOP/s, counting only W's entries. Each result equals a float64 loop's.\n\n" +
           text::aligned(rows, "llll" + std::string(heads.size() - 4, 'r'));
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
