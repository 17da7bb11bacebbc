#include "bench/peers/dense_limits.h"

#include <cmath>
#include <map>

#include "report/table.h"
#include "workloads/patterns.h"

namespace spillway::bench {
namespace {

constexpr int side = 1024;
constexpr std::array percents = {0, 20, 40, 60, 70, 80, 90, 95, 98, 99};

/** Where the speed-ups, one for each of `percents`, last rise through 1. */
std::string break_even(const std::vector<double> &speedups) {
    const auto behind = std::find_if(speedups.rbegin(), speedups.rend(), [](double speedup) { return speedup < 1; });
    if (speedups.empty() || behind == speedups.rend() || behind == speedups.rbegin()) {
        return speedups.empty()            ? "-"
               : behind == speedups.rend() ? "0%"
                                           : "over " + std::to_string(percents.back()) + "%";
    }
    const auto after = static_cast<size_t>(speedups.rend() - behind);
    // Time is nearly linear in the density.
    const double fraction = (1 / speedups[after - 1] - 1) / (1 / speedups[after - 1] - 1 / speedups[after]);
    return text::with_decimals(percents.at(after - 1) + fraction * (percents.at(after) - percents.at(after - 1)), 0) +
           "%";
}

}  // namespace

std::string table_of_peak_shares(const std::vector<Result> &results) {
    const double peak = fma_peak();
    std::map<std::string, std::pair<double, std::string>> best;
    for (const Result &result : results) {
        for (const Time &time :
             result.threads == 1 && result.options.block.rows == 1 ? result.times : std::vector<Time>()) {
            const double share =
                result.gflops(time) / peak / (time.role == Role::Sparse ? 1 : 1 - result.named.sparsity());
            best[time.name] = std::max(best[time.name], {share, time.way});
        }
    }
    std::vector<text::Row> rows = {
        {"at its best", "of the FMA peak of " + text::with_decimals(peak, 0) + " GFLOP/s", ""}};
    for (const auto &[name, found] : best) {
        rows.push_back({name, text::with_decimals(100 * found.first, 0) + "%", found.second});
    }
    return text::aligned(rows, "lrl");
}

std::string table_of_break_evens(Layout layout, const std::vector<Peer> &peers) {
    std::vector<text::Row> rows = {
        {"batch", "beats dense float32 from", "bfloat16", "the planner prefers dense up to"}};
    for (const int batch : {1, 4, 16, 256}) {
        std::map<Role, std::vector<double>> speedups;
        std::string advice = "-";
        for (const int percent : percents) {
            const Problem problem({"generated_" + std::to_string(percent),
                                   workloads::uneven_pattern(side, side, 1 - percent / 100.0, 1, {}, 0)},
                                  batch);
            const Result result = measure(problem, Pass::Forward, layout, 1, peers);
            for (const Role role : {Role::Dense, Role::DenseBFloat16}) {
                if (const Time *dense = result.best_of(role)) {
                    speedups[role].push_back(dense->seconds / result.times.front().seconds);
                }
            }
            if (sparse::Layer(problem.w).dense_is_faster(Pass::Forward, batch, layout)) {
                advice = std::to_string(percent) + "%";
            }
        }
        rows.push_back({std::to_string(batch), break_even(speedups[Role::Dense]),
                        break_even(speedups[Role::DenseBFloat16]), advice});
    }
    return text::aligned(rows, "rrrr");
}

}  // namespace spillway::bench
