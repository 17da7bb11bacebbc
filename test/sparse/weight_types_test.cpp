// A frozen layer's W has a type of its own.

#include <cmath>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

SPILLWAY_ON_EACH_DEVICE(WeightTypes);

TEST_P(WeightTypes, Int8IsWithinHalfAStepOfEachGroupsLargestAndRoundsTheSameAgain) {
    for (const auto &[density, scale_columns] : {std::pair{0.5, 0}, {0.5, 32}, {0.08, 0}, {0.08, 64}}) {
        const Pattern pattern = uneven_pattern(37, 150, density, 1);
        std::vector<float> given = random_values(pattern.indices().size(), 2);
        std::map<std::pair<int, int>, float> largest;
        const Coo places = to_coo(Matrix(pattern));
        const auto largest_at = [&, width = scale_columns](size_t entry) -> float & {
            return largest[{places.row_indices[entry], width > 0 ? places.column_indices[entry] / width : 0}];
        };
        for (size_t entry = 0; entry < given.size(); entry++) {
            given[entry] = std::ldexp(given[entry], places.row_indices[entry] - places.column_indices[entry] / 16);
            largest_at(entry) = std::max(largest_at(entry), std::abs(given[entry]));
        }
        const WeightFormat format{WeightType::Int8, scale_columns};
        const FrozenLayer layer(Matrix(pattern, given), on(GetParam()), format);
        const Matrix back = layer.weights();
        ASSERT_TRUE(back.pattern() == pattern);
        for (size_t entry = 0; entry < given.size(); entry++) {
            const float steps = back.values()[entry] / (largest_at(entry) / 127);
            EXPECT_NEAR(steps, std::round(steps), 0.005);
            EXPECT_NEAR(steps, given[entry] / (largest_at(entry) / 127), 0.505);
        }
        EXPECT_EQ(FrozenLayer(back, on(GetParam()), format).weights().values(), back.values());
        const Tensor x = random_tensor(3, 150, 3);
        Tensor y(3, 37);
        layer.forward(x, y);
        EXPECT_LT(worst_error(reference_forward(back, x.values(), 3), y.values()), 1);
    }
}

TEST(WeightFormat, IsChecked) {
    const Matrix w = from_dense({2, 3, {1, 0, 2, 0, 3, INFINITY}});
    EXPECT_THAT([&] { FrozenLayer(w, {}, {WeightType::Int8}); }, throws("Inf or NaN in row 1 and column 2"));
    for (const int columns : {-32, 16, 48}) {
        EXPECT_THAT([&] { FrozenLayer(w, {}, {WeightType::Int8, columns}); }, throws("power of two from 32"));
    }
    EXPECT_THAT([&] { FrozenLayer(w, {}, {WeightType::Float16, 32}); }, throws("only int8"));
    EXPECT_THAT([&] { FrozenLayer(w.pattern(), Tensor(1, 3), {}, {WeightType::Float32}); },
                throws("are [1, 3], but must be [1, 4]"));
}

TEST(WeightFormat, TakesValuesOfAnyTypeAndStride) {
    const Pattern pattern = uneven_pattern(20, 30, 0.4, 1);
    for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
        for (const Memory memory : {Memory::BatchMajor, Memory::Scattered}) {
            const Activations values(1, pattern.nonzeros(), type, memory, 2);
            const Matrix w(pattern, values.tensor.values());
            EXPECT_EQ(FrozenLayer(pattern, values.tensor, {}, {WeightType::BFloat16}).weights().values(),
                      rounded(w, Type::BFloat16).values());
        }
    }
}

TEST(WeightFormat, SetsTheBytesOverDenseBFloat16) {
    struct Most {
        double density, of_bfloat16, of_int8;
    };
    for (const Most most : {Most{0.5, 0.62, 0.36}, {0.3, 0.42, 0.26}, {0.1, 0.25, 0.2}}) {
        const Matrix w(uneven_pattern(512, 4096, most.density, 1, {}, 0));
        for (const WeightType type : {WeightType::BFloat16, WeightType::Int8}) {
            EXPECT_LT(static_cast<double>(FrozenLayer(w, {}, {type}).packed_bytes()) / (2 * 512 * 4096),
                      type == WeightType::Int8 ? most.of_int8 : most.of_bfloat16);
        }
    }
}

TEST(DenseRows, AreWsInAnyTypeAndLayout) {
    for (unsigned seed = 0; seed < 72; seed++) {
        const CpuLimit limit(seed);
        const WeightType weight_type{static_cast<int>(seed / 3 % 4)};
        const Type type{static_cast<int>(seed / 12 % 3)};
        const int columns = 40 + static_cast<int>(seed);
        const FrozenLayer layer(random_matrix(uneven_pattern(30, columns, seed % 5 == 0 ? 0.05 : 0.5, seed), 1), {},
                                {weight_type, weight_type == WeightType::Int8 ? 32 : 0});
        const std::vector<float> dense = to_dense(rounded(layer.weights(), type)).values;
        Activations rows(19, columns, type, seed < 36 ? Memory::PaddedRows : Memory::Scattered, 2);
        layer.dense_rows(11, rows.tensor);
        EXPECT_EQ(rows.tensor.values(), std::vector(dense.begin() + ptrdiff_t{11} * columns, dense.end())) << seed;
        EXPECT_TRUE(rows.gaps_are_intact());
        EXPECT_THAT([&] { layer.dense_rows(12, rows.tensor); }, throws("not 19 from row 12"));
    }
}

TEST(DenseRows, AreWorthItOnlyAtManySamplesOfAFullLayer) {
    const FrozenLayer full(from_dense({512, 512, std::vector<float>(size_t{512} * 512, 1)}));
    EXPECT_TRUE(full.dense_is_faster(512, Type::Float32));
    EXPECT_FALSE(full.dense_is_faster(1, Type::Float32));
    EXPECT_FALSE(FrozenLayer(Matrix(uneven_pattern(512, 512, 0.2, 1))).dense_is_faster(512, Type::Float32));
}

}  // namespace
}  // namespace spillway::sparse::test
