// Layers whose rows or columns are mostly empty, of which a CPU's kernels see only the rest.

#include <cmath>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

/** A small pattern's blocks, moved apart. */
Pattern spread_pattern(int rows, int columns, Block block, double density = 0.2) {
    Coo coo = to_coo(Matrix(uneven_pattern(std::min(rows, 60), std::min(columns, 48), density, 1, block)));
    const auto spread = [](std::vector<int32_t> &indices, int &extent, int wanted, int side) {
        for (int32_t &index : indices) {
            index = index / side * side * (wanted / extent) + index % side;
        }
        extent = wanted;
    };
    spread(coo.row_indices, coo.rows, rows, block.rows);
    spread(coo.column_indices, coo.columns, columns, block.columns);
    return from_coo(coo).pattern();
}

TEST(MostlyEmpty, IsRight) {
    struct Case {
        int rows, columns, batch;
        Type type;
        int block, groups;
        Memory inputs, outputs;
    };
    constexpr int many = 33000;
    for (const Case &each :
         std::vector<Case>{{60, many, 1, Type::BFloat16, 1, 1, Memory::BatchMajor, Memory::BatchMajor},
                           {many, 48, 3, Type::Float16, 1, 1, Memory::Scattered, Memory::PaddedRows},
                           {many + 1, many + 3, 5, Type::Float32, 4, 1, Memory::PaddedColumns, Memory::Scattered},
                           {60, many / 3, 7, Type::Float32, 4, 3, Memory::PaddedRows, Memory::FeatureMajor},
                           {many, 48, 129, Type::Float32, 1, 2, Memory::FeatureMajor, Memory::FeatureMajor},
                           {60, many, 131, Type::Float32, 1, 1, Memory::BatchMajor, Memory::BatchMajor}}) {
        SCOPED_TRACE(testing::Message() << each.rows << "x" << each.columns << ", batch " << each.batch);
        const LayerOptions options{Device::Cpu, each.type, {each.block, each.block}, each.groups, false};
        const Pattern pattern = spread_pattern(each.rows, each.columns, options.block);
        expect_right({pattern, each.batch, options, each.inputs, each.outputs}, each.batch < 100);
        const Matrix w = rounded(random_matrix(pattern, 1), each.type);
        const Matrix back = FrozenLayer(w, options).weights();
        EXPECT_TRUE(back.pattern() == pattern && back.values() == w.values());
    }
    expect_right({spread_pattern(many, many, {}, 0), 2}, false);
}

TEST(MostlyEmpty, RowsStillGetTheirEpilogue) {
    constexpr int rows = 40000;
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        const Layer layer(from_coo({rows, 1, {7}, {0}, {2}}));
        std::vector<float> biases(rows, 1);
        biases[0] = -3;
        biases[1] = NAN;
        biases[7] = 10;
        const Tensor bias = Tensor::view(biases.data(), Type::Float32, 1, rows, rows, 1);
        Tensor x(2, 1, type);
        x.assign({1, -6});
        Tensor y(2, rows, type);
        for (const bool relu : {false, true}) {
            layer.forward(x, y, {bias, relu});
            std::vector<float> expected = biases;
            expected[0] = relu ? 0 : -3;
            expected.insert(expected.end(), expected.begin(), expected.end());
            expected[7] = 12;
            expected[rows + 7] = relu ? 0 : -2;
            EXPECT_THAT(y.values(), testing::Pointwise(testing::NanSensitiveFloatEq(), expected));
        }
    }
}

TEST(MostlyEmpty, TakesMemoryThatFollowsItsEntries) {
    const Layer narrow{Matrix(spread_pattern(1 << 15, 1 << 15, {}))};
    const Layer wide{Matrix(spread_pattern(1 << 22, 1 << 22, {}))};
    for (const Pass pass : all_passes) {
        const Plan plan = wide.plan(pass, 1000);
        EXPECT_EQ(plan.packed_bytes, narrow.plan(pass, 1000).packed_bytes);
        EXPECT_EQ(plan.scratch_bytes, narrow.plan(pass, 1000).scratch_bytes);
        EXPECT_LT(plan.packed_bytes, 20000);
    }
}

}  // namespace
}  // namespace spillway::sparse::test
