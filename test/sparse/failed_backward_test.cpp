// A backward that fails has written nothing, wherever it fails and however it is planned.

#include <spillway/runtime.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

enum class Way { Planned, Forced, Dense, UnderABudget, MostlyEmpty };

Layer layer_that_runs(Way way) {
    Matrix w = random_matrix(uneven_pattern(300, 333, 0.08, 1), 2);
    if (way == Way::MostlyEmpty) {
        Coo coo = to_coo(w);
        coo.columns = 100 * 333;
        for (int32_t &column : coo.column_indices) {
            column *= 100;
        }
        w = from_coo(coo);
    }
    LayerOptions options;
    options.memory_budget = way == Way::UnderABudget ? 1 << 20 : 0;
    Layer layer(w, options);
    if (way == Way::Forced || way == Way::Dense) {
        layer.force(Pass::GradA, way == Way::Dense ? Schedule::Dense : Schedule::Rows);
    }
    return layer;
}

class FailedBackward : public testing::TestWithParam<Way> {
protected:
    FailedBackward() {
        context.threads = 2;
        run();
        right_dx = operands.dx.values();
        right_dw = operands.dw.values();
    }

    void run() {
        operands.dx.assign(old_dx);
        operands.dw = Matrix(layer.weights().pattern(), old_dw);
        layer.weights().refresh();
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Add, context);
    }

    /** Checks that it wrote all or nothing. */
    bool succeeds() {
        try {
            run();
        } catch (const std::exception &) {
            EXPECT_TRUE(operands.dx.values() == old_dx) << "dX was written";
            EXPECT_TRUE(operands.dw.values() == old_dw) << "dW was written";
            return false;
        }
        EXPECT_TRUE(operands.dx.values() == right_dx);
        EXPECT_TRUE(operands.dw.values() == right_dw);
        return true;
    }

    /** More than a mostly empty layer takes at once. */
    static constexpr int batch = 136;
    Layer layer = layer_that_runs(GetParam());
    Operands operands = operands_for(layer, random_tensor(batch, layer.inputs(), 3), random_tensor(batch, 300, 4));
    const std::vector<float> old_dx = std::vector<float>(operands.dx.values().size(), 7);
    const std::vector<float> old_dw = random_values(operands.dw.values().size(), 5);
    std::vector<float> right_dx, right_dw;
    Context context;
};

INSTANTIATE_TEST_SUITE_P(, FailedBackward,
                         testing::Values(Way::Planned, Way::Forced, Way::Dense, Way::UnderABudget, Way::MostlyEmpty));

TEST_P(FailedBackward, ForWantOfThreads) {
    enum class Fault { Throws, ThrowsAfterATask, DoesNothing };
    for (const Fault fault : {Fault::Throws, Fault::ThrowsAfterATask, Fault::DoesNothing}) {
        int failures = 0;
        for (int good_calls = 0, calls = 1; calls >= good_calls; good_calls++) {
            calls = 0;
            context.parallel_for = [&](int tasks, const std::function<void(int)> &task) {
                const bool is_good = calls++ < good_calls;
                for (int each = 0; each < (is_good ? tasks : fault == Fault::ThrowsAfterATask ? 1 : 0); each++) {
                    task(each);
                }
                if (!is_good && fault != Fault::DoesNothing) {
                    throw std::logic_error("the pool is shut");
                }
            };
            failures += succeeds() ? 0 : 1;
        }
        EXPECT_TRUE(failures > 0 || fault == Fault::ThrowsAfterATask);
    }
}

TEST_P(FailedBackward, ForWantOfWorkspace) {
    std::vector<char> memory(4 << 20);
    context.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
    // With a workspace the gradients are always computed apart, which may change their last bits.
    run();
    right_dx = operands.dx.values();
    right_dw = operands.dw.values();
    int failures = 0;
    for (context.workspace.host_bytes = 8 << 10; !succeeds();
         context.workspace.host_bytes += context.workspace.host_bytes / 3) {
        ASSERT_LT(context.workspace.host_bytes, 3 << 20);
        failures++;
    }
    EXPECT_GT(failures, 0);
}

TEST_P(FailedBackward, ForWantOfMemory) {
    for (int good_pools = 0; good_pools < 4; good_pools++) {
        int pools = 0;
        // Another thread may take a cached pool at any time, so none is left there for the next kernel.
        const auto start_afresh = [&] {
            set_host_allocator(
                {[&](size_t bytes) { return pools++ < good_pools ? std::malloc(bytes) : nullptr; }, std::free});
        };
        context.parallel_for = [&](int tasks, const std::function<void(int)> &task) {
            start_afresh();
            for (int each = 0; each < tasks; each++) {
                task(each);
            }
        };
        start_afresh();
        EXPECT_TRUE(!succeeds() || good_pools > 0 || GetParam() == Way::UnderABudget);
        set_host_allocator({});
    }
}

}  // namespace
}  // namespace spillway::sparse::test
