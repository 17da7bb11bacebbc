#include "workloads/patterns.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

namespace spillway::workloads {

sparse::Pattern uneven_pattern(int rows, int columns, double density, unsigned seed) {
    constexpr double spread = 0.9;
    std::mt19937 random(seed);
    std::lognormal_distribution<double> weight(-spread * spread / 2, spread);  // with a mean of 1
    std::vector<int32_t> offsets = {0};
    std::vector<int32_t> indices;
    for (int row = 0; row < rows; row++) {
        std::bernoulli_distribution kept(density >= 1 ? 1 : std::min(1.0, density * weight(random)));
        for (int column = 0; column < columns; column++) {
            if (kept(random)) {
                indices.push_back(column);
            }
        }
        offsets.push_back(static_cast<int32_t>(indices.size()));
    }
    return {rows, columns, std::move(offsets), std::move(indices)};
}

std::vector<float> random_values(size_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(), [&] { return uniform(random); });
    return values;
}

double forward_error(const sparse::Pattern &pattern, const std::vector<float> &values, const std::vector<float> &x,
                     int batch, const std::vector<float> &y) {
    const auto samples = static_cast<size_t>(batch);
    double worst = 0;
    for (size_t row = 0; row + 1 < pattern.offsets().size(); row++) {
        for (size_t sample = 0; sample < samples; sample++) {
            double total = 0;
            double magnitude = std::numeric_limits<float>::min();
            const auto end = static_cast<size_t>(pattern.offsets()[row + 1]);
            for (auto entry = static_cast<size_t>(pattern.offsets()[row]); entry < end; entry++) {
                const double term =
                    double{values[entry]} * x[static_cast<size_t>(pattern.indices()[entry]) * samples + sample];
                total += term;
                magnitude += std::abs(term);
            }
            const double error = std::abs(y.at(row * samples + sample) - total) / magnitude;
            worst = std::isnan(error) ? std::numeric_limits<double>::infinity() : std::max(worst, error);
        }
    }
    return worst;
}

}  // namespace spillway::workloads
