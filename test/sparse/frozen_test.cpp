// A layer for inference.

#include <cmath>
#include <cstring>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

SPILLWAY_ON_EACH_DEVICE(Frozen);

TEST_P(Frozen, IsRightAndGivesItsWeightsBackOnRandomLayers) {
    const bool is_cpu = GetParam() == Device::Cpu;
    for (unsigned seed = 0; seed < (is_cpu ? 300U : 25U) && !HasFailure(); seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        const LayerCase drawn = random_case(GetParam(), seed, is_cpu ? 600 : 100);
        const LayerOptions &options = drawn.options;
        const CpuLimit limit(seed);
        const Matrix given = random_matrix(drawn.pattern, 1);
        const Matrix w = rounded(given, options.type);
        const FrozenLayer layer(given, options);
        for (const auto &[batch, type] :
             {std::pair{drawn.batch, options.type}, {1, options.type}, {5, Type::BFloat16}}) {
            const Activations x(batch, layer.inputs(), type, drawn.inputs, 2);
            Activations y(batch, layer.outputs(), type, drawn.outputs, 3);
            layer.forward(x.tensor, y.tensor);
            // Where W is packed as in training, it is rounded to the activations' type too.
            const bool has_block_kernel =
                options.type == Type::Float32 && options.block.rows % 4 == 0 && options.block.columns % 4 == 0;
            const bool has_own_type = is_cpu ? !has_block_kernel : GetParam() == Device::Cuda && options.groups == 1;
            const Sums expected =
                reference_forward(has_own_type ? w : rounded(w, type), x.tensor.values(), batch, options.groups);
            EXPECT_LT(worst_error(expected, y.tensor.values(), type), 1);
        }
        EXPECT_TRUE(layer.weights().pattern() == drawn.pattern);
        EXPECT_EQ(layer.weights().values(), w.values());
    }
}

TEST_P(Frozen, KeepsTheBitsOfZerosAndNan) {
    const Matrix w(Pattern(2, 3, {0, 3, 4}, {0, 1, 2, 1}), {0.0F, -0.0F, std::nanf("5"), -INFINITY});
    const Matrix back = FrozenLayer(w, on(GetParam())).weights();
    ASSERT_TRUE(back.pattern() == w.pattern());
    EXPECT_EQ(bits_of(back.values()), bits_of(w.values()));
}

TEST_P(Frozen, TakesEmptyShapes) {
    for (const auto [rows, columns, batch] : {std::array{0, 5, 3}, {5, 0, 3}, {0, 0, 3}, {5, 4, 0}}) {
        const Matrix w(uneven_pattern(rows, columns, 1, 1));
        const FrozenLayer layer(w, on(GetParam()));
        Tensor y = random_tensor(batch, rows, 1);
        layer.forward(Tensor(batch, columns), y);
        EXPECT_THAT(y.values(), testing::Each(0));
        EXPECT_TRUE(layer.weights().pattern() == w.pattern());
    }
}

TEST(FrozenLayer, IsApartFromItsWeightsAndChecksItsOperands) {
    std::vector<float> values = {2};
    const FrozenLayer layer(Matrix::view(Pattern(1, 1, {0, 1}, {0}), values.data()));
    values[0] = 3;
    Tensor x(1, 1);
    Tensor y(1, 1);
    x.assign({-5});
    Tensor bias(1, 1);
    bias.assign({11});
    layer.forward(x, y, {bias, true});
    EXPECT_THAT(y.values(), testing::ElementsAre(1));
    EXPECT_THAT([&] { layer.forward(Tensor(1, 2), y); }, throws("X is [1, 2], but must be [1, 1]"));
    EXPECT_THAT([&] { layer.plan(-1); }, throws("can't be -1"));
    EXPECT_THAT([&] { FrozenLayer(layer.weights(), {Device::Cpu, Type::Float32, {}, 2}); }, throws("2 groups"));
}

TEST(FrozenLayer, HasOneCopyForEveryBatchLayoutAndType) {
    for (unsigned turn = 0; turn < 6; turn++) {
        const CpuLimit limit(turn);
        const FrozenLayer layer(Matrix(uneven_pattern(300, 400, turn < 3 ? 0.1 : 0.5, 1)));
        const int64_t at_first = layer.packed_bytes();
        for (int batch = 1; batch < 130; batch++) {
            const Layout layout{batch % 2};
            const Type type{batch % 3};
            Tensor y(batch, 300, type, layout);
            layer.forward(Tensor(batch, 400, type, layout), y);
            EXPECT_EQ(layer.plan(batch, layout).packed_bytes, at_first);
        }
        EXPECT_EQ(layer.packed_bytes(), at_first);
    }
}

TEST(FrozenLayer, OfBlocksHasOneCopyThatIsSmallerThanDense) {
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        for (const Block block : {Block{1, 4}, {2, 2}, {4, 4}, {16, 16}, {32, 1}}) {
            Dense w{512, 512, {}};
            for (int each = 0; each < 512 * 512; each++) {
                w.values.push_back((each / 512 / block.rows + each % 512 / block.columns) % 5 < 3 ? 1 : 0);
            }
            const FrozenLayer layer(from_dense(w), {Device::Cpu, type, block});
            const int64_t at_first = layer.packed_bytes();
            EXPECT_LT(at_first, 0.75 * 512 * 512 * (type == Type::Float32 ? 4 : 2));
            for (const int batch : {1, 4, 16, 128}) {
                Tensor y(batch, 512, type);
                layer.forward(Tensor(batch, 512, type), y);
            }
            EXPECT_EQ(layer.packed_bytes(), at_first) << block.rows << "x" << block.columns;
        }
    }
}

/** Each form of W, in each type, on each instruction set, with groups, at batches that take each kernel. */
template<typename Check>
void for_each_kernel(Check check) {
    for (unsigned turn = 0; turn < 24; turn++) {
        const CpuLimit limit(turn);
        LayerOptions options;
        options.groups = turn % 5 == 0 ? 3 : 1;
        const WeightType type{static_cast<int>(turn / 3 % 4)};
        const FrozenLayer layer(random_matrix(uneven_pattern(600, 700, turn < 12 ? 0.07 : 0.4, turn), 1), options,
                                {type, type == WeightType::Int8 && turn % 2 == 0 ? 64 : 0});
        for (const int batch : {1, 2, 5, 7, 16, 29, 150}) {
            SCOPED_TRACE(testing::Message() << "turn " << turn << ", batch " << batch);
            check(layer, batch, options.groups);
        }
    }
}

TEST(FrozenLayer, GivesEqualBitsForEqualSamplesOnAnyThreadsAndInThePlansWorkspace) {
    for_each_kernel([](const FrozenLayer &layer, int batch, int /*groups*/) {
        const std::vector<float> sample = random_values(static_cast<size_t>(layer.inputs()), 2);
        Tensor x(batch, layer.inputs());
        x.assign(Tensor::view(sample.data(), Type::Float32, batch, layer.inputs(), 0, 1).values());
        std::vector<char> memory(static_cast<size_t>(layer.plan(batch).scratch_bytes));
        std::vector<uint32_t> first;
        for (const int threads : {1, 0, 7}) {
            Context context{-1, nullptr, threads};
            context.workspace =
                threads == 0 ? Workspace{memory.data(), static_cast<int64_t>(memory.size())} : Workspace();
            Tensor y(batch, layer.outputs());
            layer.forward(x, y, {}, context);
            const std::vector<uint32_t> bits = bits_of(y.values());
            first = first.empty() ? bits : first;
            EXPECT_TRUE(bits == first && std::equal(bits.begin() + layer.outputs(), bits.end(), bits.begin()));
        }
    });
}

TEST(FrozenLayer, KeepsInfAndNanToConnectedOutputs) {
    for_each_kernel([](const FrozenLayer &layer, int batch, int groups) {
        batch = std::min(batch, 33);
        Tensor x = random_tensor(batch, layer.inputs(), 2);
        Tensor y(batch, layer.outputs());
        layer.forward(x, y);
        const std::vector<uint32_t> finite = bits_of(y.values());
        std::vector<float> values = x.values();
        values[0] = INFINITY;
        values[static_cast<size_t>(layer.inputs() - 1)] = NAN;
        x.assign(values);
        layer.forward(x, y);
        EXPECT_LT(worst_error(reference_forward(layer.weights(), values, batch, groups), y.values()), 1);
        EXPECT_TRUE(
            std::equal(finite.begin() + layer.outputs(), finite.end(), bits_of(y.values()).begin() + layer.outputs()));
    });
}

TEST(FrozenLayer, StaysWithinABudget) {
    LayerOptions options;
    options.memory_budget = 500000;
    for (const auto &[rows, density, batch] :
         {std::tuple{700, 0.01, 1}, {700, 0.01, 128}, {70, 0.4, 1}, {70, 0.4, 128}}) {
        const Matrix w = random_matrix(uneven_pattern(rows, 3000, density, 1), 1);
        const FrozenLayer layer(w, options);
        const Tensor x = random_tensor(batch, 3000, 2);
        Tensor y(batch, rows);
        layer.forward(x, y);
        EXPECT_LT(worst_error(reference_forward(w, x.values(), batch), y.values()), 1);
        EXPECT_LE(layer.packed_bytes() + layer.plan(batch).scratch_bytes, options.memory_budget);
        EXPECT_THAT([&] { FrozenLayer(w, {Device::Cpu, Type::Float32, {}, 1, true, 9000}); }, throws("budget of 9000"));
    }
}

}  // namespace
}  // namespace spillway::sparse::test
