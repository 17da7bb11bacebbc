// What surrounds the three passes in a step of training.

#include <cmath>
#include <map>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

SPILLWAY_ON_EACH_DEVICE(Training);

TEST_P(Training, BiasAndReluHaveTheirGradients) {
    constexpr size_t outputs = 70;
    for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
        for (const auto &[batch, layout] :
             {std::pair{1, Layout::BatchMajor}, {37, Layout::BatchMajor}, {260, Layout::FeatureMajor}}) {
            LayerOptions options = on(GetParam());
            options.type = type;
            const Pattern pattern = uneven_pattern(outputs, 20, 0.3, 1);
            Layer layer(Matrix(pattern, random_tensor(1, pattern.nonzeros(), 2, type).values()), options);
            const Tensor x = random_tensor(batch, 20, 3, type, layout);
            const Tensor bias = random_tensor(1, outputs, 4);
            const std::vector<float> biases = bias.values();
            Sums expected = reference_forward(layer.weights(), x.values(), batch);
            Tensor y(batch, outputs, type, layout);
            for (size_t i = 0; i < expected.size(); i++) {
                expected[i].add(biases[i % outputs]);
            }
            layer.forward(x, y, {bias, false});
            EXPECT_LT(worst_error(expected, y.values(), type), 1);
            for (Sum &sum : expected) {
                sum.value = std::max(sum.value, 0.0);
            }
            layer.forward(x, y, {bias, true});
            EXPECT_LT(worst_error(expected, y.values(), type), 1);

            Tensor dy = random_tensor(batch, outputs, 5, type, layout);
            std::vector<float> masked = dy.values();
            const std::vector<float> activations = y.values();
            Sums totals(outputs);
            for (size_t i = 0; i < masked.size(); i++) {
                masked[i] = activations[i] > 0 ? masked[i] : 0;
                totals[i % outputs].add(masked[i]);
            }
            Tensor dz(batch, outputs, type);
            layer.grad_relu(y, dy, dz);
            EXPECT_EQ(dz.values(), masked);
            dz.assign(activations);
            layer.grad_relu(dz, dy, dz);
            EXPECT_EQ(dz.values(), masked);
            layer.grad_relu(y, dy, dy);
            EXPECT_EQ(dy.values(), masked);

            Tensor dbias = random_tensor(1, outputs, 6);
            layer.grad_bias(dy, dbias);
            EXPECT_LT(worst_error(totals, dbias.values()), 1);
            layer.grad_bias(dz, dbias, Write::Add);
            for (Sum &total : totals) {
                total = {2 * total.value, 2 * total.magnitude};
            }
            EXPECT_LT(worst_error(totals, dbias.values()), 1);
        }
    }
}

TEST_P(Training, PointwiseStepsWorkInPlaceThroughTwoViewsToo) {
    Layer layer(from_dense({2, 1, {1, 1}}), on(GetParam()));
    std::vector<float> memory = {3, -4};
    Tensor view = Tensor::view(memory.data(), Type::Float32, 1, 2, 2, 1);
    const Tensor twin = Tensor::view(memory.data(), Type::Float32, 1, 2, 2, 1);
    layer.combine(view, 2, view, 3);
    layer.combine(view, 1, twin, 1);
    EXPECT_THAT(memory, testing::ElementsAre(30, -40));
    layer.grad_relu(twin, twin, view);
    EXPECT_THAT(memory, testing::ElementsAre(30, 0));
}

TEST_P(Training, SeesWhatAnEditWritesAfterAPass) {
    Layer layer(from_dense({1, 1, {1}}), on(GetParam()));
    Tensor x(1, 1);
    Tensor y(1, 1);
    x.assign({2});
    layer.weights().edit([&](float *values) {
        values[0] = 10;
        layer.forward(x, y);
        layer.wait();
        values[0] = 3;
    });
    EXPECT_THAT(y.values(), testing::ElementsAre(20));
    layer.forward(x, y);
    EXPECT_THAT(y.values(), testing::ElementsAre(6));
}

TEST_P(Training, ResetsAStateThatOverflowed) {
    Layer layer(from_dense({1, 3, {1, 2, 3}}), on(GetParam()));
    Matrix state(layer.weights().pattern(), {NAN, INFINITY, 1});
    layer.combine(state, 0, layer.weights(), 2);
    EXPECT_THAT(state.values(), testing::ElementsAre(2, 4, 6));
}

TEST_P(Training, GradWAddsToWhatIsThere) {
    Layer layer(Matrix(uneven_pattern(40, 30, 0.3, 1)), on(GetParam()));
    const Tensor x = random_tensor(20, 30, 2);
    const Tensor dy = random_tensor(20, 40, 3);
    Matrix dw = random_matrix(layer.weights().pattern(), 4);
    Sums expected = reference_grad_w(dw.pattern(), x.values(), dy.values(), 20);
    for (size_t entry = 0; entry < expected.size(); entry++) {
        expected[entry].add(dw.values()[entry]);
    }
    layer.grad_w(x, dy, dw, Write::Add);
    layer.grad_w(Tensor(0, 30), Tensor(0, 40), dw, Write::Add);
    EXPECT_LT(worst_error(expected, dw.values()), 1);
}

using Place = std::pair<int, int>;

std::map<Place, double> by_place(const Matrix &matrix) {
    const Coo coo = to_coo(matrix);
    std::map<Place, double> values;
    for (size_t entry = 0; entry < coo.values.size(); entry++) {
        values[{coo.row_indices[entry], coo.column_indices[entry]}] = coo.values[entry];
    }
    return values;
}

TEST_P(Training, MomentumFollowsAPatternChangeAndAShortLastBatch) {
    constexpr size_t inputs = 30;
    constexpr size_t outputs = 50;
    Layer layer(random_matrix(uneven_pattern(outputs, inputs, 0.2, 1), 2), on(GetParam()));
    Matrix momentum(layer.weights().pattern());
    std::map<Place, double> weights = by_place(layer.weights());
    std::map<Place, double> velocities;
    unsigned seed = 3;
    for (int epoch = 0; epoch < 3; epoch++) {
        for (const int batch : {64, 64, 1}) {
            const Tensor x = random_tensor(batch, inputs, seed++);
            const Tensor dy = random_tensor(batch, outputs, seed++);
            Tensor y(batch, outputs);
            layer.forward(x, y);
            EXPECT_LT(worst_error(reference_forward(layer.weights(), x.values(), batch), y.values()), 1);
            Matrix dw(layer.weights().pattern());
            layer.grad_w(x, dy, dw);
            layer.combine(momentum, 0.5F, dw, 1);
            layer.combine(layer.weights(), 1, momentum, -0.125F);

            const std::vector<float> xs = x.values();
            const std::vector<float> dys = dy.values();
            for (auto &[place, weight] : weights) {
                double &velocity = velocities[place] *= 0.5;
                for (size_t sample = 0; sample < static_cast<size_t>(batch); sample++) {
                    velocity += double{dys[sample * outputs + place.first]} * xs[sample * inputs + place.second];
                }
                weight -= 0.125 * velocity;
            }
        }
        const PatternChange change = layer.change_pattern(shuffled_pattern(layer.weights().pattern(), 0.3, seed++));
        momentum = change.carry(momentum);
        EXPECT_THAT(change.destinations(), testing::Contains(-1));
        std::map<Place, double> kept_weights;
        std::map<Place, double> kept_velocities;
        for (const auto &[place, weight] : by_place(layer.weights())) {
            EXPECT_NEAR(weight, kept_weights[place] = weights[place], 1e-4);
        }
        for (const auto &[place, velocity] : by_place(momentum)) {
            EXPECT_NEAR(velocity, kept_velocities[place] = velocities[place], 1e-4);
        }
        weights = kept_weights;
        velocities = kept_velocities;
    }
}

TEST(PatternChange, SaysWhereEachEntryWent) {
    const PatternChange change(Pattern(2, 4, {0, 2, 4}, {0, 3, 1, 2}), Pattern(2, 4, {0, 3, 4}, {1, 2, 3, 2}));
    EXPECT_THAT(change.destinations(), testing::ElementsAre(-1, 2, -1, 3));
}

TEST_P(Training, APassSeesEveryKindOfChange) {
    Layer layer(from_dense({1, 2, {1, 2}}), on(GetParam()));
    std::vector<float> x = {1, 10};
    float y = 0;
    const Tensor input = Tensor::view(x.data(), Type::Float32, 1, 2, 2, 1);
    Tensor output = Tensor::view(&y, Type::Float32, 1, 1, 1, 1);
    const auto forward = [&] {
        layer.forward(input, output);
        return y;
    };
    EXPECT_EQ(forward(), 21);
    x[0] = 2;
    EXPECT_EQ(forward(), 22);
    layer.weights().edit([](float *values) { values[1] = 3; });
    EXPECT_EQ(forward(), 32);
    layer.combine(layer.weights(), 1, layer.weights(), 1);
    EXPECT_EQ(forward(), 64);
    layer.weights() = from_dense({1, 2, {0, 5}});
    EXPECT_EQ(forward(), 50);
    layer.combine(output, 2, Tensor::view(&x[1], Type::Float32, 1, 1, 1, 1), 3);
    EXPECT_EQ(y, 130);
}

TEST_P(Training, TheLargestGradientsAreThoseOfBruteForce) {
    for (const auto &[rows, columns, groups, budget] : {std::array{300, 270, 1, 0}, {21, 40, 3, 20000}}) {
        LayerOptions options = on(GetParam());
        options.groups = groups;
        options.memory_budget = budget;
        Layer layer(Matrix(uneven_pattern(rows * groups, columns, 0.2, 1)), options);
        // Small whole numbers make the sums exact, and many of them equal.
        Tensor x = random_tensor(9, layer.inputs(), 2);
        Tensor dy = random_tensor(9, layer.outputs(), 3);
        for (Tensor *tensor : {&x, &dy}) {
            std::vector<float> values = tensor->values();
            std::transform(values.begin(), values.end(), values.begin(),
                           [](float value) { return std::round(value * 3); });
            tensor->assign(values);
        }
        const Sums all =
            reference_grad_w(uneven_pattern(rows * groups, columns, 1, 1), x.values(), dy.values(), 9, groups);

        std::vector<float> assembled(all.size());
        size_t visited = 0;
        layer.dense_gradient(x, dy, [&, width = columns](int row, int column, const Dense &tile) {
            EXPECT_LE(tile.values.size(), 256 * 256);
            visited += tile.values.size();
            for (int i = 0; i < tile.rows * tile.columns; i++) {
                assembled.at((row + i / tile.columns) * width + column + i % tile.columns) = tile.values.at(i);
            }
        });
        EXPECT_EQ(visited, all.size());
        EXPECT_EQ(worst_error(all, assembled), 0);

        const std::map<Place, double> stored = by_place(layer.weights());
        std::vector<std::tuple<int, int, float>> ranked;
        for (int i = 0; i < static_cast<int>(all.size()); i++) {
            if (stored.count({i / columns, i % columns}) == 0) {
                ranked.emplace_back(i / columns, i % columns, all[i].value);
            }
        }
        std::stable_sort(ranked.begin(), ranked.end(), [](const auto &a, const auto &b) {
            return std::abs(std::get<2>(a)) > std::abs(std::get<2>(b));
        });
        for (const int count : {0, 1, 500, INT32_MAX}) {
            const Coo largest = layer.largest_gradients(x, dy, count);
            ASSERT_EQ(largest.values.size(), std::min<size_t>(count, ranked.size()));
            for (size_t i = 0; i < largest.values.size(); i++) {
                ASSERT_EQ(std::tuple(largest.row_indices[i], largest.column_indices[i], largest.values[i]), ranked[i]);
            }
        }
    }
}

class OnGpu : public OnEachDevice {};
INSTANTIATE_TEST_SUITE_P(, OnGpu, testing::Values(Device::OpenCL, Device::Cuda), OnGpu::name_of);

TEST_P(OnGpu, AStepCopiesAndAllocatesNothing) {
    Layer layer(random_matrix(uneven_pattern(40, 30, 0.3, 1), 2), on(GetParam()));
    const Tensor x = random_tensor(16, 30, 3);
    Tensor bias(1, 40);
    Tensor y(16, 40);
    Tensor dx(16, 30);
    Tensor dbias(1, 40);
    Matrix dw(layer.weights().pattern());
    for (int step = 0; step < 3; step++) {
        watch_gpu();
        layer.forward(x, y, {bias, true});
        layer.grad_relu(y, y, y);
        layer.grad_a(y, dx);
        layer.grad_w(x, y, dw);
        layer.grad_bias(y, dbias);
        layer.combine(layer.weights(), 1, dw, -0.01F);
        layer.combine(bias, 1, dbias, -0.01F);
        EXPECT_EQ(gpu_log().copies == 0, step > 0);
        EXPECT_EQ(gpu_log().created.empty(), step > 0);
    }
}

TEST_P(OnGpu, TensorsMoveBetweenLayersOnDifferentDevices) {
    Layer doubling(from_dense({1, 1, {2}}), on(GetParam()));
    Layer tripling(from_dense({1, 1, {3}}));
    Tensor a(1, 1);
    Tensor b(1, 1);
    a.assign({1});
    for (int round = 0; round < 2; round++) {
        doubling.forward(a, b);
        tripling.forward(b, a);
    }
    doubling.forward(a, b);
    tripling.forward(a, b);
    EXPECT_THAT(b.values(), testing::ElementsAre(108));
}

}  // namespace
}  // namespace spillway::sparse::test
