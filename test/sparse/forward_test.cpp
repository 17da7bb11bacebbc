#include <random>

#include <gtest/gtest.h>

#include <spillway/runtime.h>
#include <spillway/sparse/layer.h>

#include "workloads/patterns.h"

namespace spillway::sparse {
namespace {

using workloads::random_values;

TEST(Forward, OfASmallLayer) {
    const Layer layer(Pattern(3, 2, {0, 2, 2, 3}, {0, 1, 1}), {1, 2, 3});
    std::vector<float> y;
    layer.forward({1, 10, 100, 1000}, 2, y);
    EXPECT_EQ(y, (std::vector<float>{201, 2010, 0, 0, 300, 3000}));
}

TEST(Forward, EqualsAPlainLoopForAnyShapeAndBatch) {
    std::mt19937 random(1);
    const auto pick = [&](const auto &choices) { return choices[random() % choices.size()]; };
    for (unsigned seed = 0; seed < 60; seed++) {
        const int rows = pick(std::vector{0, 1, 7, 255, 256, 257, 700});
        const int columns = pick(std::vector{0, 1, 9, 104, 105, 400});
        const int batch = pick(std::vector{0, 1, 7, 64, 65, 200});
        const Pattern pattern =
            workloads::uneven_pattern(rows, columns, pick(std::vector{0.0, 0.01, 0.1, 0.5, 1.0}), seed);
        const std::vector<float> values = random_values(pattern.indices().size(), seed);
        const std::vector<float> x = random_values(static_cast<size_t>(columns) * static_cast<size_t>(batch), seed + 1);
        std::vector<float> y(5, 1);
        Layer(pattern, values).forward(x, batch, y);
        ASSERT_EQ(static_cast<int>(y.size()), rows * batch);
        EXPECT_LE(workloads::forward_error(pattern, values, x, batch, y), workloads::forward_tolerance)
            << rows << " by " << columns << " at batch " << batch;
    }
}

TEST(Forward, KeepsItsPanelsInThePool) {
    const Pattern pattern = workloads::uneven_pattern(100, 1000, 0.1, 1);
    std::vector<float> y;
    release_pools();
    Layer(pattern, random_values(pattern.indices().size(), 1)).forward(random_values(64000, 2), 64, y);
    EXPECT_GE(release_pools(), 64000 * 4);
}

TEST(Forward, RefusesOperandsOfTheWrongSize) {
    const Pattern pattern(1, 2, {0, 1}, {1});
    EXPECT_THROW(Layer(pattern, {1, 2}), Error);
    std::vector<float> y = {7};
    EXPECT_THROW(Layer(pattern, {1}).forward({1, 2, 3}, 2, y), Error);
    EXPECT_EQ(y, std::vector<float>{7});
}

TEST(Pattern, IsValidated) {
    EXPECT_THROW(Pattern(1, 2, {0, 1}, {2}), Error);
    EXPECT_THROW(Pattern(1, 2, {0, 1}, {-1}), Error);
    EXPECT_THROW(Pattern(2, 2, {0, 1}, {0}), Error);
    EXPECT_THROW(Pattern(2, 2, {0, 2, 1}, {0}), Error);
    EXPECT_THROW(Pattern(-1, 2, {}, {}), Error);
}

}  // namespace
}  // namespace spillway::sparse
