#include "workloads/patterns.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_set>

#include <spillway/sparse/formats.h>

namespace spillway::workloads {
namespace {

/** Keeps each of `count` numbers with this probability, by drawing the gaps between them. */
std::vector<int> draw_subset(int count, double probability, std::mt19937 &random) {
    std::vector<int> kept;
    std::exponential_distribution<double> wait;
    const auto gap = [&] { return probability >= 1 ? 0 : std::floor(wait(random) / -std::log1p(-probability)); };
    double next = probability > 0 ? gap() : count;
    while (next < count) {
        kept.push_back(static_cast<int>(next));
        next += 1 + gap();
    }
    return kept;
}

}  // namespace

sparse::Pattern uneven_pattern(int rows, int columns, double density, unsigned seed, sparse::Block block,
                               double spread) {
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    std::vector<int32_t> offsets = {0};
    std::vector<int32_t> indices;
    std::vector<int> kept;
    for (int row = 0; row < rows; row++) {
        if (row % block.rows == 0) {
            const double weight = std::exp(spread * (normal(random) - spread / 2));  // with a mean of 1
            kept =
                draw_subset((columns + block.columns - 1) / block.columns, density >= 1 ? 1 : density * weight, random);
        }
        for (const int each : kept) {
            for (int column = each * block.columns; column < std::min((each + 1) * block.columns, columns); column++) {
                indices.push_back(column);
            }
        }
        offsets.push_back(static_cast<int32_t>(indices.size()));
    }
    return {rows, columns, std::move(offsets), std::move(indices)};
}

sparse::Pattern shuffled_pattern(const sparse::Pattern &pattern, double fraction, unsigned seed) {
    sparse::Coo coo = sparse::to_coo(sparse::Matrix(pattern));
    const auto key = [&](int64_t row, int64_t column) { return row * pattern.columns() + column; };
    std::unordered_set<int64_t> taken;
    for (size_t entry = 0; entry < coo.values.size(); entry++) {
        taken.insert(key(coo.row_indices[entry], coo.column_indices[entry]));
    }
    std::mt19937 random(seed);
    const int64_t places = key(pattern.rows(), 0);
    for (const int entry : draw_subset(pattern.nonzeros(), fraction, random)) {
        if (static_cast<int64_t>(taken.size()) == places) {
            break;
        }
        int64_t place = 0;
        do {
            place = std::uniform_int_distribution<int64_t>(0, places - 1)(random);
        } while (!taken.insert(place).second);
        coo.row_indices[static_cast<size_t>(entry)] = static_cast<int32_t>(place / pattern.columns());
        coo.column_indices[static_cast<size_t>(entry)] = static_cast<int32_t>(place % pattern.columns());
    }
    return sparse::from_coo(coo).pattern();
}

std::vector<float> random_values(size_t count, unsigned seed) {
    std::mt19937 random(seed);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::vector<float> values(count);
    std::generate(values.begin(), values.end(), [&] { return uniform(random); });
    return values;
}

sparse::Matrix random_matrix(const sparse::Pattern &pattern, unsigned seed) {
    return {pattern, random_values(pattern.indices().size(), seed)};
}

}  // namespace spillway::workloads
