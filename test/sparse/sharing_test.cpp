// Threads share a layer. This program compiles the library's sources itself, so that TSan sees inside it.

#include <thread>

#include <gtest/gtest.h>

#include <spillway/sparse/frozen.h>

#include "workloads/patterns.h"
#include "workloads/reference.h"

namespace spillway::sparse::test {
namespace {

using namespace workloads;

constexpr std::array batches = {1, 20, 50, 256};

Tensor input_of(int batch, int features, Type type) {
    Tensor tensor(batch, features, type);
    tensor.assign(random_values(static_cast<size_t>(batch) * static_cast<size_t>(features), 1));
    return tensor;
}

void on_eight_threads(const std::function<void(size_t thread)> &work) {
    std::vector<std::thread> threads;
    for (size_t thread = 0; thread < 8; thread++) {
        threads.emplace_back(work, thread);
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

TEST(EightThreads, ShareAFrozenLayerAndItsInputs) {
    const Matrix w = random_matrix(uneven_pattern(520, 200, 0.1, 1), 2);
    const FrozenLayer alone(w);
    std::vector<Tensor> inputs;
    std::vector<std::vector<float>> expected;
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        for (const int batch : batches) {
            Tensor y(batch, 520, type);
            alone.forward(inputs.emplace_back(input_of(batch, 200, type)), y);
            expected.push_back(y.values());
        }
    }
    // They race to plan and to pack, too.
    const FrozenLayer shared(w);
    on_eight_threads([&](size_t thread) {
        for (size_t turn = 0; turn < 2 * inputs.size(); turn++) {
            const size_t which = (thread / 2 + turn) % inputs.size();
            Tensor y(inputs[which].batch(), 520, inputs[which].type());
            shared.forward(inputs[which], y, {}, {-1, nullptr, 1 + static_cast<int>(thread % 3)});
            EXPECT_TRUE(y.values() == expected[which]);
            EXPECT_GE(shared.packed_bytes(), shared.plan(y.batch()).packed_bytes / 2);
        }
        EXPECT_TRUE(shared.weights().values() == w.values());
    });
    EXPECT_EQ(shared.packed_bytes(), alone.packed_bytes());
}

TEST(EightThreads, ShareALayerBetweenItsChanges) {
    Layer layer(random_matrix(uneven_pattern(300, 100, 0.1, 1), 2));
    for (unsigned step = 0; step < 3; step++) {
        on_eight_threads([&](size_t thread) {
            const int batch = batches.at(thread % 3);
            Operands operands =
                operands_for(layer, input_of(batch, 100, Type::Float32), input_of(batch, 300, Type::Float32));
            for (const Pass pass : all_passes) {
                operands.run(layer, pass, {-1, nullptr, 1 + static_cast<int>(thread % 4)});
                EXPECT_LT(operands.error(pass, layer.weights()), 1);
            }
        });
        if (step == 0) {
            layer.combine(layer.weights(), 1, layer.weights(), 1);
        } else {
            layer.weights() = random_matrix(uneven_pattern(300, 100, 0.2, step), 2);
        }
    }
}

}  // namespace
}  // namespace spillway::sparse::test
