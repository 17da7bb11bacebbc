#include "bench/peers/dense_limits.h"

#include <cmath>
#include <map>

#include "report/text.h"
#include "support/timing.h"

namespace spillway::bench {
namespace {

constexpr std::array break_even_batches = {1, 4, 16, 256};
constexpr std::array percents = {0, 20, 40, 60, 70, 80, 90, 95, 98, 99};

NamedPattern even_square(int percent) {
    return generated_pattern(1024, 1024, percent, {}, 0);
}

/** Where the speed-ups, one for each of `percents`, last rise through 1. */
std::string break_even(const std::vector<double> &speedups) {
    const auto behind = std::find_if(speedups.rbegin(), speedups.rend(), [](double speedup) { return speedup < 1; });
    if (behind == speedups.rend() || behind == speedups.rbegin()) {
        return behind == speedups.rend() ? "0%" : "over " + std::to_string(percents.back()) + "%";
    }
    const auto after = static_cast<size_t>(speedups.rend() - behind);
    // Time is nearly linear in the density.
    const double fraction = (1 / speedups[after - 1] - 1) / (1 / speedups[after - 1] - 1 / speedups[after]);
    return text::with_decimals(percents.at(after - 1) + fraction * (percents.at(after) - percents.at(after - 1)), 0) +
           "%";
}

/** In GFLOP/s on one thread, with the widest vectors that the program was compiled for. */
double fma_peak() {
#ifdef __AVX512F__
    constexpr int lanes = 16;
#else
    constexpr int lanes = 8;
#endif
    using Vector = float __attribute__((vector_size(lanes * sizeof(float))));
    constexpr int chains = 12;
    constexpr int steps = 200000;
    volatile float unknown = 0.5F;
    const auto run = [&] {
        const Vector factor = Vector{} + unknown;
        std::array<Vector, chains> sums;
        for (Vector &sum : sums) {
            sum = Vector{} + unknown;
        }
        for (int step = 0; step < steps; step++) {
#pragma GCC unroll 12
            for (Vector &sum : sums) {
                sum = sum * factor + factor;
            }
        }
        Vector total{};
        for (const Vector &sum : sums) {
            total += sum;
        }
        for (int lane = 0; lane < lanes; lane++) {
            unknown = std::min(total[lane], 0.5F);
        }
    };
    // A few seconds in all, to outlast a spell in which another machine slows the core.
    return 2e-9 * lanes * chains * steps / best_times({run}, 2).front();
}

}  // namespace

std::string table_of_peak_shares(const LayerRows &rows) {
    const double peak = fma_peak();
    std::map<std::string, std::pair<double, std::string>> best;
    for (const Json &row : rows) {
        for (const Json &time :
             row.at("threads") == 1 && row.at("block").front() == 1 ? row.at("times") : Json::array()) {
            const double density = time.at("role").get<Role>() <= Role::Sparse ? 1 : 1 - sparsity_of(row);
            auto &found = best[time.at("name")];
            found = std::max(found, {time.at("gflops").get<double>() / peak / density, time.at("way")});
        }
    }
    std::vector<text::Row> lines = {
        {"at its best", "of the FMA peak of " + text::with_decimals(peak, 0) + " GFLOP/s", ""}};
    for (const auto &[name, found] : best) {
        lines.push_back({name, text::with_decimals(100 * found.first, 0) + "%", found.second});
    }
    return text::aligned(lines, "lrl");
}

std::vector<LayerCase> break_even_cases(Layout layout, const std::vector<std::string> &peers) {
    std::vector<LayerCase> cases;
    for (const int percent : percents) {
        const NamedPattern named = even_square(percent);
        for (const int batch : break_even_batches) {
            cases.push_back({named, {}, batch, {layout}, {Step::Forward}, 1, true, false, peers});
        }
    }
    return cases;
}

std::string table_of_break_evens(Layout layout, const LayerRows &rows) {
    std::vector<text::Row> lines = {
        {"batch", "beats dense float32 from", "bfloat16", "the planner prefers dense up to"}};
    for (const int batch : break_even_batches) {
        lines.push_back({std::to_string(batch)});
        for (const Role role : {Role::Dense, Role::DenseBFloat16}) {
            std::vector<double> speedups;
            for (const Json &row : rows) {
                if (const double speedup = speed_over(row, {role}); row.at("batch") == batch && !std::isnan(speedup)) {
                    speedups.push_back(speedup);
                }
            }
            lines.back().push_back(speedups.size() == percents.size() ? break_even(speedups) : "-");
        }
        lines.back().emplace_back("-");
        for (const int percent : percents) {
            if (sparse::Layer(sparse::Matrix(even_square(percent).pattern))
                    .dense_is_faster(Pass::Forward, batch, layout)) {
                lines.back().back() = std::to_string(percent) + "%";
            }
        }
    }
    return text::aligned(lines, "rrrr");
}

}  // namespace spillway::bench
