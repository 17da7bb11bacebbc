// Passes on the caller's memory and streams. The interpreter faults on any use that nothing orders.

#include <thread>

#include <spillway/sparse/frozen.h>

#include "sparse/callers_gpu.h"
#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

using spillway::test::interpreter;

class CallersMemory : public OnEachDevice {
protected:
    void SetUp() override {
        OnEachDevice::SetUp();
        if (!IsSkipped() && !HasFailure()) {
            gpu = open_callers_gpu(GetParam());
            context.stream = gpu->new_stream();
        }
    }

    /** With random values. On CUDA, it starts `skipped` values into an allocation. */
    Tensor view(int batch, int features, Type type, Layout layout, unsigned seed, uint64_t skipped = 0) {
        const uint64_t width = type == Type::Float32 ? 4 : 2;
        DeviceMemory memory = gpu->allocate((static_cast<uint64_t>(batch * features) + skipped) * width);
        memory.handle += GetParam() == Device::Cuda ? skipped * width : 0;
        const bool is_batch_major = layout == Layout::BatchMajor;
        Tensor tensor = Tensor::device_view(memory, type, batch, features, is_batch_major ? features : 1,
                                            is_batch_major ? 1 : batch);
        tensor.assign(random_values(static_cast<size_t>(batch) * static_cast<size_t>(features), seed));
        return tensor;
    }

    Matrix view(const Matrix &matrix, uint64_t skipped = 0) {
        DeviceMemory memory = gpu->allocate((matrix.values().size() + skipped) * 4);
        memory.handle += GetParam() == Device::Cuda ? skipped * 4 : 0;
        gpu->write(memory, matrix.values());
        return Matrix::device_view(matrix.pattern(), memory);
    }

    Operands views(int batch, Type type = Type::Float32, Layout layout = Layout::BatchMajor, uint64_t skipped = 0) {
        return {view(batch, 32, type, layout, 3, skipped), view(batch, 40, type, layout, 4, skipped),
                view(batch, 40, type, layout, 5, skipped), view(batch, 32, type, layout, 6, skipped), view(w, skipped)};
    }

    const Matrix w = random_matrix(uneven_pattern(40, 32, 0.3, 1), 2);
    std::unique_ptr<CallersGpu> gpu;
    Context context;
};

INSTANTIATE_TEST_SUITE_P(, CallersMemory, testing::Values(Device::OpenCL, Device::Cuda), CallersMemory::name_of);

TEST_P(CallersMemory, ABiasMayStartWithinAVector) {
    Layer layer(w, on(GetParam()));
    layer.force(Pass::Forward, Schedule::Panels);
    Operands operands = views(16);
    const Tensor bias = view(1, 40, Type::Float32, Layout::BatchMajor, 7, 1);
    layer.forward(operands.x, operands.y, {bias, false}, context);
    layer.wait(context);
    Sums expected = reference_forward(w, operands.x.values(), 16);
    const std::vector<float> biases = bias.values();
    for (size_t i = 0; i < expected.size(); i++) {
        expected[i].add(biases[i % 40]);
    }
    EXPECT_LT(worst_error(expected, operands.y.values()), 1);
}

TEST_P(CallersMemory, AStepCopiesNothingAndRunsOnTheGivenStream) {
    Layer layer(view(w), on(GetParam()));
    Operands operands = views(16);
    Tensor bias = view(1, 40, Type::Float32, Layout::BatchMajor, 7);
    Tensor dbias = view(1, 40, Type::Float32, Layout::BatchMajor, 8);
    for (int step = 0; step < 3; step++) {
        const Matrix before(w.pattern(), layer.weights().values());
        spillway::test::Interpreter *counts = GetParam() == Device::Cuda ? interpreter() : nullptr;
        if (counts != nullptr) {
            counts->copies = 0;
            counts->launch_streams.clear();
        }
        watch_gpu();
        layer.forward(operands.x, operands.y, {bias, true}, context);
        layer.grad_relu(operands.y, operands.dy, operands.dy, context);
        for (const Pass pass : all_passes) {
            operands.run(layer, pass, context);
        }
        layer.grad_bias(operands.dy, dbias, Write::Replace, context);
        layer.combine(layer.weights(), 1, operands.dw, -0.1F, context);
        layer.combine(bias, 1, dbias, -0.1F, context);
        // The first step uploads the packed pattern.
        EXPECT_EQ(gpu_log().created.empty(), step > 0);
        EXPECT_EQ((counts != nullptr ? counts->copies : gpu_log().copies) > 0, step == 0);
        if (counts != nullptr) {
            EXPECT_THAT(counts->launch_streams, testing::AllOf(testing::SizeIs(12), testing::Each(context.stream)));
        }
        for (const Pass pass : all_passes) {
            EXPECT_LT(operands.error(pass, before), 1) << pass;
        }
        EXPECT_NE(layer.weights().values(), before.values());
    }
}

TEST_P(CallersMemory, IsWhatThePassReadsAndWrites) {
    const Pattern pattern(1, 2, {0, 2}, {0, 1});
    const DeviceMemory values = gpu->allocate(8);
    const DeviceMemory x = gpu->allocate(8);
    const DeviceMemory y = gpu->allocate(4);
    Layer layer(Matrix::device_view(pattern, values), on(GetParam()));
    Tensor output = Tensor::device_view(y, Type::Float32, 1, 1, 1, 1);
    for (const float scale : {1.0F, 2.0F}) {
        gpu->write(values, {scale, 2});
        gpu->write(x, {1, 10 * scale});
        layer.weights().refresh();
        layer.forward(Tensor::device_view(x, Type::Float32, 1, 2, 2, 1), output, {}, context);
        layer.wait(context);
        EXPECT_EQ(gpu->read(y), 21 * scale);
    }
}

TEST_P(CallersMemory, CanStartAtAnyElement) {
    for (const Type type : {Type::Float32, Type::Float16}) {
        LayerOptions options = on(GetParam());
        options.type = type;
        Layer layer(view(w, 1), options);
        for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
            Operands operands = views(8, type, layout, 1);
            for (const Pass pass : all_passes) {
                for (const Schedule schedule : layer.schedules(pass)) {
                    layer.force(pass, schedule);
                    layer.forward(operands.x, operands.y, {view(1, 40, Type::Float32, layout, 7, 1)}, context);
                    operands.run(layer, pass, context);
                    EXPECT_LT(operands.error(pass, rounded(w, type)), 1) << pass << ", " << schedule;
                }
            }
        }
    }
}

TEST_P(CallersMemory, AndTheLayersOwnFollowAChangeOfStream) {
    Layer layer(w, on(GetParam()));
    Operands operands = operands_for(layer, random_tensor(8, 32, 3), random_tensor(8, 40, 4));
    const std::array<void *, 3> streams = {context.stream, gpu->new_stream(), nullptr};
    size_t turn = 0;
    const auto next = [&] { return Context{-1, streams.at(turn++ % streams.size())}; };
    Matrix before = w;
    for (int step = 0; step < 4; step++) {
        before = step == 3 ? layer.weights() : before;
        for (const Pass pass : all_passes) {
            operands.run(layer, pass, next());
        }
        layer.combine(layer.weights(), 1, operands.dw, -0.1F, next());
    }
    for (const Pass pass : all_passes) {
        EXPECT_LT(operands.error(pass, before), 1) << pass;
    }
}

TEST_P(CallersMemory, LetsThreadsShareAFrozenLayerOnTheirOwnStreams) {
    const FrozenLayer layer(w, on(GetParam()));
    const Tensor owned = random_tensor(8, 32, 3);
    const std::vector<float> values = owned.values();
    for (const Tensor &x : {owned, Tensor::view(values.data(), Type::Float32, 8, 32, 32, 1)}) {
        std::vector<Tensor> results;
        std::vector<std::thread> threads;
        for (unsigned i = 0; i < 4; i++) {
            results.push_back(view(8, 40, Type::Float32, Layout::BatchMajor, i));
        }
        threads.reserve(results.size());
        for (Tensor &y : results) {
            threads.emplace_back([&, own = Context{-1, gpu->new_stream()}] {
                for (int repeat = 0; repeat < 10; repeat++) {
                    layer.forward(x, y, {}, own);
                }
            });
        }
        for (size_t i = 0; i < threads.size(); i++) {
            threads[i].join();
            EXPECT_LT(worst_error(reference_forward(w, values, 8), results[i].values()), 1);
        }
    }
}

TEST_P(CallersMemory, KeepsAnEditDuringWhichItIsRead) {
    Matrix matrix = view(w);
    matrix.edit([&](float *values) {
        values[0] = 42;
        values[1] = matrix.values().at(2);
    });
    EXPECT_EQ(matrix.values().at(0), 42);
    EXPECT_EQ(matrix.values().at(1), w.values().at(2));
}

TEST_P(CallersMemory, IsWrittenFromTheHostOnlyAfterThePassesOnEveryStream) {
    const Layer layer(w, on(GetParam()));
    Operands operands = views(500);
    const std::vector<float> x = operands.x.values();
    Tensor other = view(500, 40, Type::Float32, Layout::BatchMajor, 9);
    for (int repeat = 0; repeat < 3; repeat++) {
        operands.run(layer, Pass::Forward, context);
    }
    layer.forward(operands.x, other, {}, {-1, gpu->new_stream()});
    operands.x.assign(std::vector<float>(x.size()));
    for (const Tensor &y : {operands.y, other}) {
        EXPECT_LT(worst_error(reference_forward(w, x, 500), y.values()), 1);
    }
}

TEST_P(CallersMemory, HasTheDeviceToItselfOnceTheLastLayerIsGone) {
    Operands operands = views(16);
    watch_gpu();
    for (const Pass pass : all_passes) {
        operands.run(Layer(w, on(GetParam())), pass, context);
    }
    release_pools();
    EXPECT_GT(gpu_log().peak_bytes, 0);
    EXPECT_EQ(gpu_log().live_bytes, 0);
}

TEST_P(CallersMemory, IsChecked) {
    const DeviceMemory memory = gpu->allocate(64);
    const auto make = [](DeviceMemory from, int batch) {
        return [=] { Tensor::device_view(from, Type::Float32, batch, 4, 4, 1); };
    };
    const bool is_cuda = GetParam() == Device::Cuda;
    EXPECT_THAT(make(memory, 1 << 20), throws(is_cuda ? "does not lie in CUDA's memory" : "its cl_mem has 64"));
    EXPECT_THAT(make({GetParam(), 0}, 1), throws("null"));
    EXPECT_THAT(make({Device::Cpu, memory.handle}, 1), throws("use `view` for the host's"));

    Tensor square = Tensor::device_view(memory, Type::Float32, 4, 4, 4, 1);
    Tensor own(4, 4);
    const Matrix identity = from_coo({4, 4, {0, 1, 2, 3}, {0, 1, 2, 3}, {}});
    const Layer layer(identity, on(GetParam()));
    EXPECT_THAT([&] { Layer(identity).forward(square, own); }, throws("X is on another kind of device"));
    EXPECT_THAT([&] { layer.forward(square, square, {}, context); }, throws("Y overlaps X"));
    if (!is_cuda) {
        EXPECT_THAT([&] { layer.forward(square, own); }, throws("X is in another OpenCL context"));
        return;
    }
    EXPECT_THAT([&] { layer.forward(own, square, {}, {99}); }, throws("there is no CUDA device 99"));
}

}  // namespace
}  // namespace spillway::sparse::test
