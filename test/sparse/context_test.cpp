// What a call is lent, and that it changes nothing else.

#include <atomic>
#include <thread>

#include <sys/wait.h>
#include <unistd.h>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

constexpr std::array all_types = {Type::Float32, Type::Float16, Type::BFloat16};

Operands random_operands(const Layer &layer, int batch, Type type = Type::Float32) {
    return operands_for(layer, random_tensor(batch, layer.inputs(), 3, type),
                        random_tensor(batch, layer.outputs(), 4, type));
}

bool succeeds_in_a_child(const std::function<bool()> &work) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        std::exit(work() ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

SPILLWAY_ON_EACH_DEVICE(Calls);

TEST_P(Calls, ThatAreOnlyQueriedLeaveTheLayerAsItWas) {
    // A GPU takes a pool only for a panel that is too large for its shared memory.
    const bool is_cpu = GetParam() == Device::Cpu;
    Layer layer(random_matrix(is_cpu ? uneven_pattern(40, 30, 0.3, 1) : uneven_pattern(4, 32000, 0.003, 1), 2),
                on(GetParam()));
    layer.force(Pass::GradW, is_cpu ? Schedule::Automatic : Schedule::Panels);
    Operands operands = random_operands(layer, 20);
    for (const bool is_packed : {false, true}) {
        layer.weights().edit([](float *values) { values[0] += 1; });
        const std::vector<float> weights = layer.weights().values();
        const int64_t packed = layer.packed_bytes();
        EXPECT_EQ(packed > 0, is_packed);
        Workspace workspace;
        query_workspace(workspace, [&] {
            for (const Pass pass : all_passes) {
                operands.run(layer, pass);
            }
            layer.grad_w(operands.x, operands.dy, layer.weights());
            layer.combine(layer.weights(), 2, operands.dw, 1);
            return 0;
        });
        EXPECT_GT(workspace.host_bytes + workspace.device_bytes, 0);
        EXPECT_EQ(layer.packed_bytes(), packed);
        EXPECT_EQ(layer.weights().values(), weights);
        for (const Pass pass : all_passes) {
            operands.run(layer, pass);
            EXPECT_LT(operands.error(pass, layer.weights()), 1) << pass;
        }
    }
}

TEST_P(Calls, InAQueryStillFreezeTheRightValues) {
    std::optional<FrozenLayer> layer;
    Tensor x(1, 2);
    Tensor y(1, 2);
    x.assign({1, 1});
    Workspace workspace;
    query_workspace(workspace, [&] {
        layer.emplace(from_dense({2, 2, {1, 2, 3, 4}}), on(GetParam())).forward(x, y);
        return 0;
    });
    layer->forward(x, y);
    EXPECT_THAT(y.values(), testing::ElementsAre(3, 7));
}

TEST_P(Calls, TakeEachTypeOnOneLayer) {
    for (const Type usual : all_types) {
        LayerOptions options = on(GetParam());
        options.type = usual;
        Layer layer(random_matrix(uneven_pattern(40, 30, 0.3, 1), 2), options);
        for (int step = 0; step < 2; step++) {
            for (const Type type : all_types) {
                Operands operands = random_operands(layer, 9, type);
                for (const Pass pass : all_passes) {
                    operands.run(layer, pass);
                    EXPECT_LT(operands.error(pass, rounded(layer.weights(), type)), 1) << pass;
                }
            }
            layer.combine(layer.weights(), 1, layer.weights(), 0.3F);
        }
    }
}

TEST_P(Calls, UseTheCallersValuesAndGradient) {
    const Pattern pattern(1, 2, {0, 2}, {0, 1});
    std::vector<float> values = {1, 2};
    std::vector<float> gradient = {100, 200};
    Matrix w = Matrix::view(pattern, values.data());
    Matrix dw = Matrix::view(pattern, gradient.data());
    Layer layer(w, on(GetParam()));
    Tensor x(1, 2);
    Tensor y(1, 1);
    x.assign({1, 10});
    const auto forward = [&] {
        layer.forward(x, y);
        return y.values().front();
    };
    EXPECT_EQ(forward(), 21);
    values[1] = 3;
    EXPECT_EQ(forward(), 21) << "it was packed again with no refresh";
    w.refresh();
    EXPECT_EQ(forward(), 31);

    layer.grad_w(x, y, dw, Write::Add);
    EXPECT_THAT(gradient, testing::ElementsAre(131, 510));
    gradient = {1, 2};
    layer.combine(layer.weights(), 1, dw, 1);
    EXPECT_THAT(values, testing::ElementsAre(2, 5));
    EXPECT_THAT(w.values(), testing::ElementsAre(2, 5));
    EXPECT_EQ(forward(), 52);

    layer.change_pattern(Pattern(1, 2, {0, 1}, {1}));
    layer.weights().edit([](float *own) { own[0] = 7; });
    EXPECT_EQ(forward(), 70);
    EXPECT_THAT(values, testing::ElementsAre(2, 5));
}

TEST(Views, OfAMatrixAreChecked) {
    const Pattern pattern(2, 2, {0, 1, 2}, {0, 1});
    std::vector<float> memory = {1, 2, 3, 4};
    Matrix constant = Matrix::view(pattern, static_cast<const float *>(memory.data()));
    const Layer layer(constant);
    Tensor over_w = Tensor::view(&memory[1], Type::Float32, 1, 2, 2, 1);
    Matrix over_x = Matrix::view(pattern, &memory[2]);
    const Tensor x(1, 2);
    EXPECT_THAT([&] { Matrix::view(pattern, static_cast<float *>(nullptr)); }, throws("null"));
    EXPECT_THAT([&] { constant.edit([](float *) {}); }, throws("const memory"));
    EXPECT_THAT([&] { layer.grad_w(x, x, constant); }, throws("dW is a view of const memory"));
    EXPECT_THAT([&] { layer.combine(constant, 1, over_x, 1); }, throws("the target is a view of const memory"));
    EXPECT_THAT([&] { layer.grad_w(over_w, x, over_x); }, throws("dW overlaps X"));
    EXPECT_THAT([&] { layer.forward(x, over_w); }, throws("Y overlaps W"));
    EXPECT_THAT(memory, testing::ElementsAre(1, 2, 3, 4));
}

class Contexts : public testing::Test {
protected:
    Layer layer{random_matrix(uneven_pattern(600, 500, 0.1, 1), 2)};
    Operands operands = random_operands(layer, 256);
    Context context;

    void expect_right(const Context &given) {
        for (const Pass pass : all_passes) {
            operands.run(layer, pass, given);
            EXPECT_LT(operands.error(pass, layer.weights()), 1) << pass;
        }
    }
};

TEST_F(Contexts, LendTheirThreads) {
    std::vector<int> counts;
    context.parallel_for = [&](int tasks, const std::function<void(int)> &run) {
        counts.push_back(tasks);
        for (int task = tasks; task-- > 0;) {
            std::thread(run, task).join();
        }
    };
    for (const int threads : {1, 3, 5}) {
        counts.clear();
        context.threads = threads;
        expect_right(context);
        EXPECT_EQ(counts.empty() ? 1 : *std::max_element(counts.begin(), counts.end()), threads);
    }
}

TEST_F(Contexts, MayRunAnotherPassWhileTheyWait) {
    Operands other = random_operands(layer, 256);
    context.threads = 2;
    context.parallel_for = [&](int tasks, const std::function<void(int)> &run) {
        other.run(layer, Pass::Forward);
        for (int task = 0; task < tasks; task++) {
            run(task);
        }
    };
    expect_right(context);
    EXPECT_LT(other.error(Pass::Forward, layer.weights()), 1);
}

TEST_F(Contexts, KeepTheirWorkspaceFromAPassThatRunsWhileTheyWait) {
    const Layer wide(random_matrix(uneven_pattern(50, 20000, 0.1, 1), 2));
    Operands other = random_operands(wide, 64);
    std::vector<char> memory(static_cast<size_t>(layer.plan(Pass::Forward, 256).scratch_bytes));
    context.threads = 2;
    context.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
    context.parallel_for = [&](int tasks, const std::function<void(int)> &run) {
        other.run(wide, Pass::Forward);
        for (int task = 0; task < tasks; task++) {
            run(task);
        }
    };
    release_pools();
    operands.run(layer, Pass::Forward, context);
    EXPECT_GT(release_spilled_pools(), 0);
    EXPECT_LT(operands.error(Pass::Forward, layer.weights()), 1);
    EXPECT_LT(other.error(Pass::Forward, wide.weights()), 1);
}

TEST_F(Contexts, ThatFailUnderABudgetLeaveTheEarlierCopy) {
    LayerOptions options;
    options.memory_budget = 100 << 20;
    const Layer budgeted(layer.weights(), options);
    random_operands(budgeted, 1).run(budgeted, Pass::Forward);
    const int64_t packed = budgeted.packed_bytes();
    const Context throwing{-1, nullptr, 2, [](int, const auto &) { throw std::logic_error("the pool is shut"); }};
    EXPECT_THROW(operands.run(budgeted, Pass::Forward, throwing), std::logic_error);
    EXPECT_EQ(budgeted.packed_bytes(), packed);
    operands.run(budgeted, Pass::Forward);
    operands.run(layer, Pass::Forward);
    EXPECT_NE(budgeted.packed_bytes(), packed);
    EXPECT_EQ(budgeted.packed_bytes(), layer.packed_bytes());
}

TEST_F(Contexts, ThatFailLeaveTheLayerAsItWas) {
    std::vector<char> memory(200);
    Context cramped;
    cramped.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
    const Context throwing{-1, nullptr, 2, [](int, const auto &) { throw std::logic_error("the pool is shut"); }};
    const Context idle{-1, nullptr, 2, [](int, const auto &) {}};
    for (int round = 0; round < 2; round++) {
        const int64_t packed = layer.packed_bytes();
        layer.weights().edit([](float *values) { values[0] += 1; });
        for (const Pass pass : all_passes) {
            EXPECT_THROW(operands.run(layer, pass, throwing), std::logic_error);
            EXPECT_THAT([&] { operands.run(layer, pass, idle); }, throws("without running its tasks"));
            EXPECT_THAT([&] { operands.run(layer, pass, cramped); }, throws("the workspace has"));
        }
        EXPECT_EQ(layer.packed_bytes(), packed);
        expect_right({});
    }
}

TEST_F(Contexts, LendAWorkspace) {
    std::vector<char> memory;
    for (const Pass pass : all_passes) {
        memory.resize(std::max(memory.size(), static_cast<size_t>(layer.plan(pass, 256).scratch_bytes)));
    }
    context.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
    release_pools();
    expect_right(context);
    EXPECT_EQ(release_spilled_pools(), 0);
}

TEST_F(Contexts, AreChecked) {
    const auto forward = [&](const Context &given) {
        return [this, given] { operands.run(layer, Pass::Forward, given); };
    };
    EXPECT_THAT(forward({0}), throws("the layer is not on CUDA"));
    EXPECT_THAT(forward({-1, &context}), throws("the layer is on the CPU"));
    EXPECT_THAT(forward({-1, nullptr, -2}), throws("threads can't be -2"));
}

TEST_F(Contexts, KeepTheirOwnErrors) {
    const auto fail_often = [&](int64_t bytes) {
        Operands own = random_operands(layer, 64);
        alignas(128) std::array<char, 1024> memory{};
        Context cramped;
        cramped.workspace = {memory.data(), bytes};
        for (int i = 0; i < 300; i++) {
            EXPECT_THAT(
                [&] { own.run(layer, Pass::Forward, cramped); },
                testing::AllOf(throws("the workspace has " + std::to_string(bytes)), testing::Not(throws("; "))));
        }
    };
    std::thread other(fail_often, 256);
    fail_often(512);
    other.join();
}

TEST_F(Contexts, WorkInAChildThatIsForkedDuringOtherPasses) {
    context.threads = 4;
    operands.run(layer, Pass::Forward, context);
    const std::vector<float> expected = operands.y.values();
    const FrozenLayer frozen(layer.weights());
    std::atomic<bool> is_over = false;
    std::thread serving([&] {
        // A new layer packs a copy for small batches, and one for each type, under its lock.
        for (int batch = 0; !is_over; batch++) {
            Tensor y(batch % 300, 600, all_types.at(batch % 3));
            (batch % 4 == 0 ? FrozenLayer(layer.weights()) : frozen)
                .forward(Tensor(y.batch(), 500, y.type()), y, {}, context);
        }
    });
    std::thread busy([&] {
        // Each new batch is planned under the layer's lock.
        for (int batch = 0; !is_over; batch++) {
            operands_for(layer, Tensor(batch % 300, 500), Tensor(batch % 300, 600))
                .run(layer, all_passes.at(batch % 3), context);
        }
    });
    for (int round = 0; round < 60 && !HasFailure(); round++) {
        const auto repeats_the_result = [&] {
            for (int repeat = 0; repeat < round % 3; repeat++) {
                operands.run(layer, Pass::GradW, context);
                operands.run(layer, Pass::Forward, context);
            }
            const bool is_the_same = operands.y.values() == expected;
            Operands few = random_operands(layer, 1 + round);
            frozen.forward(few.x, few.y, {}, context);
            layer.backward(few.x, few.dy, few.dx, few.dw, Write::Replace, context);
            return is_the_same && few.error(Pass::Forward, layer.weights()) < 1 &&
                   few.error(Pass::GradW, layer.weights()) < 1;
        };
        EXPECT_TRUE(succeeds_in_a_child(repeats_the_result)) << "in round " << round;
    }
    is_over = true;
    busy.join();
    serving.join();
}

/** Whether a child can run a pass, if it is forked at some point of its parent's first. */
bool survives_a_fork_after(std::chrono::microseconds delay) {
    const auto run_a_pass = [] {
        Tensor y(1, 1);
        Layer(from_dense({1, 1, {1}})).forward(Tensor(1, 1), y);
    };
    std::thread first(run_a_pass);
    for (const auto end = std::chrono::steady_clock::now() + delay; std::chrono::steady_clock::now() < end;) {
    }
    const bool survived = succeeds_in_a_child([&] {
        run_a_pass();
        return true;
    });
    first.join();
    return survived;
}

TEST(FirstPassDeathTest, DoesNotHangAChildThatIsForkedMeanwhile) {
    // This style starts the program again, so that no layer has been made.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto try_each_delay = [] {
        for (int delay = 0; delay < 1000; delay += 10) {
            if (!succeeds_in_a_child([&] { return survives_a_fork_after(std::chrono::microseconds(delay)); })) {
                return 1;
            }
        }
        return 0;
    };
    EXPECT_EXIT(std::_Exit(try_each_delay()), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace spillway::sparse::test
