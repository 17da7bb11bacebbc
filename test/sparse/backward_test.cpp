// Both gradients in one call. The property tests check its values.

#include <cmath>

#include <spillway/runtime.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

class Backward : public testing::Test {
protected:
    void run(Write write = Write::Replace, const Context &context = {}) {
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw, write, context);
    }

    void expect_right_gradients() const {
        EXPECT_LT(operands.error(Pass::GradA, layer.weights()), 1);
        EXPECT_LT(operands.error(Pass::GradW, layer.weights()), 1);
    }

    bool holds_both_plans() const {
        return layer.packed_bytes() ==
               layer.plan(Pass::GradA, batch).packed_bytes + layer.plan(Pass::GradW, batch).packed_bytes;
    }

    static constexpr int batch = 125;
    Layer layer{random_matrix(uneven_pattern(300, 333, 0.08, 1), 2)};
    Operands operands = operands_for(layer, random_tensor(batch, 333, 3), random_tensor(batch, 300, 4));
};

TEST_F(Backward, RunsThePlansOfBothGradients) {
    run();
    EXPECT_TRUE(holds_both_plans());
    expect_right_gradients();
}

TEST_F(Backward, AddsOnlyToDW) {
    run();
    std::vector<float> twice = operands.dw.values();
    for (float &value : twice) {
        value *= 2;
    }
    run(Write::Add);
    EXPECT_EQ(operands.dw.values(), twice);
    EXPECT_LT(operands.error(Pass::GradA, layer.weights()), 1);
}

TEST_F(Backward, SeesNewValuesAndANewPattern) {
    run();
    layer.combine(layer.weights(), 1, operands.dw, 0.5F);
    run();
    expect_right_gradients();
    layer.change_pattern(shuffled_pattern(layer.weights().pattern(), 0.3, 1));
    operands.dw = Matrix(layer.weights().pattern());
    run();
    expect_right_gradients();
}

TEST_F(Backward, GivesTheSameBitsOnAnyThreadsAndAtAnyPosition) {
    const std::vector<float> sample = random_values(300, 5);
    operands.dy.assign(Tensor::view(sample.data(), Type::Float32, batch, 300, 0, 1).values());
    std::vector<std::vector<uint32_t>> found;
    for (const int threads : {1, 2, 7, 64}) {
        run(Write::Replace, {-1, nullptr, threads});
        const std::vector<uint32_t> dx = bits_of(operands.dx.values());
        EXPECT_TRUE(std::equal(dx.begin() + 333, dx.end(), dx.begin())) << threads;
        found.push_back(bits_of(operands.dw.values()));
        found.back().insert(found.back().end(), dx.begin(), dx.end());
    }
    EXPECT_TRUE(std::equal(found.begin() + 1, found.end(), found.begin()));
}

TEST_F(Backward, IsRightWhenAFewColumnsHaveMostEntries) {
    Coo coo = to_coo(Matrix(uneven_pattern(300, 333, 0.003, 1)));
    for (int row = 0; row < 300; row++) {
        for (const int column : {0, 1, 2, 332}) {
            coo.row_indices.push_back(row);
            coo.column_indices.push_back(column);
        }
    }
    coo.values.clear();
    layer.weights() = random_matrix(from_coo(coo).pattern(), 1);
    operands.dw = Matrix(layer.weights().pattern());
    for (const int threads : {1, 3, 16}) {
        run(Write::Replace, {-1, nullptr, threads});
        expect_right_gradients();
    }
}

TEST_F(Backward, KeepsInfAndNanToConnectedOutputs) {
    for (Tensor *tensor : {&operands.x, &operands.dy}) {
        std::vector<float> values = tensor->values();
        values.front() = INFINITY;
        values[values.size() / 2] = std::nanf("");
        values.back() = -INFINITY;
        tensor->assign(values);
    }
    layer.weights().edit([](float *values) { values[7] = INFINITY; });
    run();
    expect_right_gradients();
}

TEST_F(Backward, FollowsAForcedSchedule) {
    run();
    layer.force(Pass::GradA, Schedule::Dense);
    run();
    EXPECT_TRUE(holds_both_plans());
    expect_right_gradients();
}

TEST_F(Backward, FitsTheWorkspaceOfTheLargerPlan) {
    std::vector<char> memory(static_cast<size_t>(
        std::max(layer.plan(Pass::GradA, batch).scratch_bytes, layer.plan(Pass::GradW, batch).scratch_bytes)));
    Context context;
    context.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
    release_pools();
    run(Write::Replace, context);
    EXPECT_EQ(release_spilled_pools(), 0);
    expect_right_gradients();
}

TEST_F(Backward, FitsTheWorkspaceThatAQueryGave) {
    layer = Layer(random_matrix(uneven_pattern(64, 64, 0.1, 1), 2));
    operands = operands_for(layer, random_tensor(37, 64, 3), random_tensor(37, 64, 4));
    Context context{-1, nullptr, 1};
    Workspace needed;
    query_workspace(needed, [&] {
        run(Write::Replace, context);
        return 0;
    });
    std::vector<char> memory(static_cast<size_t>(needed.host_bytes));
    context.workspace = {memory.data(), needed.host_bytes};
    run(Write::Replace, context);
    expect_right_gradients();
}

TEST_F(Backward, KeepsItsCopyForAnyNumberOfThreads) {
    // A copy that was packed again would have the new value.
    std::vector<float> values(layer.weights().values().size());
    layer.weights() = Matrix::view(layer.weights().pattern(), values.data());
    for (int round = 0; round < 2; round++) {
        for (const int threads : {1, 2}) {
            run(Write::Replace, {-1, nullptr, threads});
            EXPECT_THAT(operands.dx.values(), testing::Each(0));
        }
        values[0] = 1;
    }
}

TEST_F(Backward, LeavesNothingAfterAQuery) {
    Workspace needed;
    query_workspace(needed, [&] {
        run();
        return 0;
    });
    EXPECT_GT(needed.host_bytes, 0);
    EXPECT_EQ(layer.packed_bytes(), 0);
    EXPECT_THAT(operands.dx.values(), testing::Each(0));
    EXPECT_THAT(operands.dw.values(), testing::Each(0));
    run();
    expect_right_gradients();
}

TEST_F(Backward, WritesNeitherGradientIfOneCantBe) {
    Matrix other(uneven_pattern(300, 333, 0.08, 2));
    Tensor short_dx(batch - 1, 333);
    EXPECT_THAT([&] { layer.backward(operands.x, operands.dy, operands.dx, other); }, throws("dW"));
    EXPECT_THAT([&] { layer.backward(operands.x, operands.dy, short_dx, operands.dw); }, throws("dX is [124, 333]"));
    EXPECT_THAT([&] { layer.backward(operands.x, operands.dy, operands.x, operands.dw); }, throws("dX overlaps X"));

    LayerOptions options;
    options.memory_budget = 400000;
    layer = Layer(layer.weights(), options);
    layer.force(Pass::GradW, Schedule::Dense);
    EXPECT_THAT([&] { run(); }, throws("gradW, forced to dense, needs at least"));
    EXPECT_THAT(operands.dx.values(), testing::Each(0));
    EXPECT_THAT(operands.dw.values(), testing::Each(0));
}

}  // namespace
}  // namespace spillway::sparse::test
