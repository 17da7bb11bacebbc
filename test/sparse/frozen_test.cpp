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
            const Sums expected = reference_forward(rounded(w, type), x.tensor.values(), batch, options.groups);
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

TEST(FrozenLayer, HasOneCopyForLargeBatchesAndOneForSmall) {
    for (unsigned cpu = 0; cpu < 3; cpu++) {
        const CpuLimit limit(cpu);
        const FrozenLayer layer(Matrix(uneven_pattern(700, 900, 0.1, 1)));
        const auto run_batches = [&](int first, int end) {
            for (int batch = first; batch < end; batch++) {
                for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
                    Tensor y(batch, 700, Type::Float32, layout);
                    layer.forward(Tensor(batch, 900, Type::Float32, layout), y);
                }
            }
            return layer.packed_bytes();
        };
        EXPECT_EQ(run_batches(32, 130), layer.plan(256).packed_bytes);
        EXPECT_EQ(run_batches(1, 32), layer.plan(256).packed_bytes + layer.plan(1).packed_bytes);
    }
}

TEST(FrozenLayer, StaysWithinABudget) {
    LayerOptions options;
    options.memory_budget = 500000;
    const Matrix w = random_matrix(uneven_pattern(700, 3000, 0.01, 1), 1);
    const FrozenLayer layer(w, options);
    for (const int batch : {1, 128}) {
        const Tensor x = random_tensor(batch, 3000, 2);
        Tensor y(batch, 700);
        layer.forward(x, y);
        EXPECT_LT(worst_error(reference_forward(w, x.values(), batch), y.values()), 1);
        EXPECT_LE(layer.packed_bytes() + layer.plan(batch).scratch_bytes, options.memory_budget);
    }
}

}  // namespace
}  // namespace spillway::sparse::test
