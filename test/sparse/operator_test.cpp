// What a framework asks of an operator on CUDA: graphs, no waiting, its own allocator, and operands of any span.

#include <spillway/sparse/frozen.h>
#include <spillway/sparse/prepared.h>

#include "sparse/callers_gpu.h"
#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

using spillway::test::interpreter;
namespace cu = spillway::test::cu;

class Graph {
public:
    Graph(void *stream, const std::function<void()> &passes) {
        EXPECT_EQ(CUDA_CALL(cuStreamBeginCapture_v2)(stream, cu::Global), 0);
        EXPECT_NO_THROW(passes());
        void *graph = nullptr;
        EXPECT_EQ(CUDA_CALL(cuStreamEndCapture)(stream, &graph), 0);
        EXPECT_EQ(CUDA_CALL(cuGraphInstantiateWithFlags)(&executable, graph, 0), 0);
        CUDA_CALL(cuGraphDestroy)(graph);
    }
    Graph(const Graph &) = delete;
    Graph &operator=(const Graph &) = delete;

    ~Graph() {
        CUDA_CALL(cuGraphExecDestroy)(executable);
    }

    void run(void *stream) const {
        EXPECT_EQ(CUDA_CALL(cuGraphLaunch)(executable, stream), 0);
    }

private:
    void *executable = nullptr;
};

class Operator : public OnEachDevice {
protected:
    void SetUp() override {
        OnEachDevice::SetUp();
        if (!IsSkipped() && !HasFailure()) {
            gpu = open_callers_gpu(Device::Cuda);
            context.stream = gpu->new_stream();
            release_pools();
        }
    }

    Tensor view(int batch, int features, unsigned seed, Type type = Type::Float32) {
        Tensor tensor =
            Tensor::device_view(gpu->allocate(static_cast<uint64_t>(batch) * static_cast<uint64_t>(features) * 4), type,
                                batch, features, features, 1);
        tensor.assign(random_values(static_cast<size_t>(batch) * static_cast<size_t>(features), seed));
        return tensor;
    }

    Matrix view(const Matrix &matrix) {
        const DeviceMemory memory = gpu->allocate(matrix.values().size() * 4);
        gpu->write(memory, matrix.values());
        return Matrix::device_view(matrix.pattern(), memory);
    }

    Operands views(int batch) {
        return {view(batch, 36, 3), view(batch, 40, 4), view(batch, 40, 5), view(batch, 36, 6), view(w)};
    }

    /** A step of training, and then the frozen layer, whose X has to be copied since it is not in whole vectors. */
    void step(Layer &layer, const FrozenLayer &frozen, Operands &operands, Tensor &served, const Context &where) const {
        layer.forward(operands.x, operands.y, {}, where);
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Replace, where);
        layer.combine(layer.weights(), 1, operands.dw, -0.1F, where);
        frozen.forward(operands.x, served, {}, where);
    }

    void expect_step(Layer &layer, Operands &operands, Tensor &served, const std::function<void()> &run) const {
        for (unsigned seed = 10; seed < 13; seed++) {
            const Matrix before(w.pattern(), layer.weights().values());
            operands.x.assign(random_values(operands.x.values().size(), seed));
            run();
            for (const Pass pass : all_passes) {
                EXPECT_LT(operands.error(pass, before), 1) << pass;
            }
            EXPECT_LT(worst_error(reference_forward(w, operands.x.values(), operands.x.batch()), served.values()), 1);
            EXPECT_NE(layer.weights().values(), before.values());
        }
    }

    /** What the driver has been asked so far that a warm call must not ask. */
    static auto costs() {
        const spillway::test::Interpreter *counts = interpreter();
        return counts != nullptr
                   ? std::tuple(counts->waits, counts->allocations, counts->copies, counts->modules_loaded)
                   : std::tuple<int64_t, int64_t, int64_t, int64_t>();
    }

    static auto held() {
        return interpreter() != nullptr ? std::pair(interpreter()->live_bytes, interpreter()->live_events)
                                        : std::pair<int64_t, int64_t>();
    }

    const Matrix w = random_matrix(uneven_pattern(40, 36, 0.3, 1), 2);
    std::unique_ptr<CallersGpu> gpu;
    Context context;
};

INSTANTIATE_TEST_SUITE_P(, Operator, testing::Values(Device::Cuda), Operator::name_of);

TEST_P(Operator, IsCapturedWithNoWarmUpAndReplaysOnNewValues) {
    for (const int batch : {1, 100}) {
        Layer layer(view(w), on(Device::Cuda));
        const FrozenLayer frozen(w, on(Device::Cuda));
        Operands operands = views(batch);
        Tensor served = view(batch, 40, 7);
        const Graph graph(context.stream, [&] { step(layer, frozen, operands, served, context); });
        void *other = gpu->new_stream();
        expect_step(layer, operands, served, [&] { graph.run(other); });
        // The graph has changed W, and the layer has not been told.
        expect_step(layer, operands, served, [&] { step(layer, frozen, operands, served, context); });
    }
}

TEST_P(Operator, LeavesAGraphItsMemoryUntilThatIsDestroyed) {
    Operands operands = views(8);
    const auto before = held();
    {
        const Graph graph(context.stream,
                          [&] { FrozenLayer(w, on(Device::Cuda)).forward(operands.x, operands.y, {}, context); });
        release_pools();
        graph.run(context.stream);
        EXPECT_LT(operands.error(Pass::Forward, w), 1);
    }
    release_pools();
    EXPECT_EQ(held(), before);
}

TEST_P(Operator, CanBeFreedDuringAnUnrelatedCapture) {
    Operands operands = views(8);
    void *blocking = nullptr;
    ASSERT_EQ(CUDA_CALL(cuStreamCreate)(&blocking, 0), 0);
    const auto before = held();
    for (void *stream : {context.stream, static_cast<void *>(nullptr)}) {
        std::optional<Layer> layer(std::in_place, w, on(Device::Cuda));
        layer->backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Replace, {-1, stream});
        const Graph graph(blocking, [&] { layer.reset(); });
        EXPECT_EQ(held(), before);
    }
}

TEST_P(Operator, IsPreparedOnceAndThenOnlyLaunches) {
    Operands operands = views(16);
    Tensor served = view(16, 40, 7);
    Layer layer(view(w), on(Device::Cuda));
    const PreparedPlan plan([&] {
        Layer gone(layer.weights(), on(Device::Cuda));
        step(gone, FrozenLayer(w, on(Device::Cuda)), operands, served, context);
    });
    const std::array streams = {gpu->new_stream(), static_cast<void *>(nullptr)};
    expect_step(layer, operands, served, [&, turn = size_t{0}]() mutable {
        const auto before = costs();
        plan.run(streams.at(turn++ % streams.size()));
        EXPECT_EQ(costs(), before);
    });
    const Graph graph(context.stream, [&] { plan.run(context.stream); });
    expect_step(layer, operands, served, [&] { graph.run(context.stream); });
}

TEST_P(Operator, RefusesToReplayWhatOnlyTheHostCanDo) {
    Operands operands = views(16);
    Layer layer(view(w), on(Device::Cuda));
    const auto preparing = [](const std::function<void()> &passes) { return [=] { const PreparedPlan plan(passes); }; };
    EXPECT_THAT(preparing([&] { layer.forward(Tensor(16, 36), operands.y); }), throws("X is not a device view"));
    EXPECT_THAT(preparing([&] { operands.run(Layer(w, on(Device::Cuda)), Pass::GradA); }),
                throws("W is not a device view"));
    EXPECT_THAT(preparing([&] { layer.largest_gradients(operands.x, operands.dy, 1); }), throws("read by the host"));
    EXPECT_THAT(preparing([&] { Layer(w).wait(); }), throws("only passes on CUDA"));
    EXPECT_THAT(preparing([] {}), throws("no pass"));
    EXPECT_THAT(preparing([&] {
                    operands.run(layer, Pass::Forward);
                    operands.run(layer, Pass::GradA, context);
                }),
                throws("one CUDA device and stream"));
    layer.force(Pass::Forward, Schedule::Dense);
    const Graph graph(context.stream, [&] {
        EXPECT_THAT([&] { operands.run(layer, Pass::Forward, context); }, throws("can't be part of a CUDA graph"));
    });
}

TEST_P(Operator, ServesEightStreamsWithoutWaitingAndFreesEverything) {
    std::vector<std::pair<Context, Operands>> users;
    users.reserve(8);
    while (users.size() < 8) {
        users.emplace_back(Context{-1, gpu->new_stream()}, views(8));
    }
    Operands empty = operands_for(Layer(w), Tensor(0, 36), Tensor(0, 40));
    empty.dw = view(w);
    const auto before = held();
    {
        Layer layer(w, on(Device::Cuda));
        const FrozenLayer frozen(w, on(Device::Cuda));
        for (int round = 0; round < 3; round++) {
            const auto warm = costs();
            for (auto &[where, operands] : users) {
                layer.backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Replace, where);
                layer.combine(layer.weights(), 1, operands.dw, 0, where);
                frozen.forward(operands.x, operands.y, {}, where);
            }
            empty.run(layer, Pass::GradW, context);
            EXPECT_TRUE(round == 0 || costs() == warm);
        }
        for (auto &[where, operands] : users) {
            for (const Pass pass : all_passes) {
                EXPECT_LT(operands.error(pass, w), 1) << pass;
            }
        }
        EXPECT_THAT(empty.dw.values(), testing::Each(0));
    }
    EXPECT_EQ(held(), before);
}

TEST_P(Operator, PassesScratchOnFromAStreamThatHasFinished) {
    const Layer layer(w, on(Device::Cuda));
    Operands operands = views(8);
    int64_t bytes = 0;
    for (int turn = 0; turn < 5; turn++) {
        const Context own{-1, gpu->new_stream()};
        operands.run(layer, Pass::GradW, own);
        layer.wait(own);
        bytes = turn == 0 ? held().first : bytes;
        EXPECT_EQ(held().first, bytes);
    }
}

TEST_P(Operator, FollowsTheWorkOfADestroyedStreamWhoseHandleComesBack) {
    Layer layer(w, on(Device::Cuda));
    Operands operands = operands_for(layer, random_tensor(8, 36, 3), random_tensor(8, 40, 4));
    for (int turn = 0; turn < 3; turn++) {
        const Context own{-1, gpu->new_stream()};
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Replace, own);
        layer.combine(layer.weights(), 1, operands.dw, 0, own);
        ASSERT_EQ(CUDA_CALL(cuStreamDestroy_v2)(own.stream), 0);
    }
    EXPECT_LT(operands.error(Pass::GradA, w), 1);
}

TEST_P(Operator, TakesAllOfItsMemoryFromTheCallersAllocator) {
    int64_t lent = 0;
    int64_t scratch = 0;
    int64_t allocations = 0;
    int refused = -1;
    context.allocator = [&](const CudaRequest &request) {
        EXPECT_EQ(request.stream, context.stream);
        if (refused-- == 0) {
            throw std::bad_alloc();
        }
        int64_t &count = request.is_scratch ? scratch : lent;
        count++;
        allocations++;
        void *address = reinterpret_cast<void *>(gpu->allocate(request.bytes).handle);  // NOLINT(*-to-ptr)
        return std::shared_ptr<void>(address, [&count](void * /*address*/) { count--; });
    };
    // So wide that whole rows' panels spill to a pool.
    const Matrix wide = random_matrix(uneven_pattern(4, 4001, 0.05, 1), 2);
    Operands operands{view(8, 4001, 3), view(8, 4, 4), view(8, 4, 5), view(8, 4001, 6), view(wide)};
    const Matrix values = view(wide);
    const int64_t before = std::get<1>(costs());
    // Memory runs out at each allocation in turn, until there is enough.
    for (int failing = 0; failing == 0 || refused < 0; failing++) {
        refused = failing;
        Layer layer(values, on(Device::Cuda));
        layer.force(Pass::Forward, Schedule::Panels);
        const FrozenLayer frozen(wide, on(Device::Cuda));
        const auto passes = [&] {
            frozen.forward(operands.x, operands.y, {}, context);
            layer.forward(operands.x, operands.y, {}, context);
            layer.backward(operands.x, operands.dy, operands.dx, operands.dw, Write::Replace, context);
        };
        try {
            passes();
        } catch (const std::bad_alloc &) {
            EXPECT_EQ(scratch, 0);
            continue;
        }
        EXPECT_GT(lent, 0);
        for (const Pass pass : all_passes) {
            EXPECT_LT(operands.error(pass, wide), 1) << pass;
        }
    }
    EXPECT_EQ(lent + scratch, 0);
    EXPECT_TRUE(interpreter() == nullptr || std::get<1>(costs()) - before == allocations);
    context.allocator = [](const CudaRequest & /*request*/) { return nullptr; };
    EXPECT_THAT([&] { FrozenLayer(wide, on(Device::Cuda)).upload(context); }, throws("has no room"));
}

TEST_P(Operator, TakesOperandsThatSpanOver2GiB) {
    constexpr int64_t far = int64_t{1} << 24;
    const auto spread = [&](int features, Layout layout, unsigned seed) {
        const bool is_batch_major = layout == Layout::BatchMajor;
        const DeviceMemory memory = gpu->allocate(static_cast<uint64_t>(far * 4 * 40));
        const Tensor near = view(35, features, seed);
        const std::vector<float> values = near.values();
        for (int outer = 0; outer < (is_batch_major ? 35 : features); outer++) {
            std::vector<float> line(static_cast<size_t>(is_batch_major ? features : 35));
            for (int inner = 0; inner < static_cast<int>(line.size()); inner++) {
                line[static_cast<size_t>(inner)] =
                    values[static_cast<size_t>(is_batch_major ? outer * features + inner : inner * features + outer)];
            }
            gpu->write({Device::Cuda, memory.handle + static_cast<uint64_t>(outer * far * 4)}, line);
        }
        return std::pair(Tensor::device_view(memory, Type::Float32, 35, features, is_batch_major ? far : 1,
                                             is_batch_major ? 1 : far),
                         near);
    };
    const Layer layer(w, on(Device::Cuda));
    // The host would stage all of the span.
    const auto gathered = [&](const Tensor &tensor, Tensor to) { layer.combine(to, 0, tensor, 1, context); };
    for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
        auto [x, near_x] = spread(36, layout, 3);
        auto [dy, near_dy] = spread(40, layout, 4);
        auto [y, near_y] = spread(40, layout, 5);
        auto [dx, near_dx] = spread(36, layout, 6);
        Operands near{near_x, near_dy, near_y, near_dx, view(w)};
        layer.backward(x, dy, dx, near.dw, Write::Replace, context);
        gathered(dx, near_dx);
        EXPECT_LT(near.error(Pass::GradA, w), 1);
        EXPECT_LT(near.error(Pass::GradW, w), 1);
        for (const bool is_frozen : {true, false}) {
            layer.combine(y, 0, dy, 1, context);
            is_frozen ? FrozenLayer(w, on(Device::Cuda)).forward(x, y, {}, context) : layer.forward(x, y, {}, context);
            gathered(y, near_y);
            EXPECT_LT(near.error(Pass::Forward, w), 1);
        }
        std::array<Tensor, 2> sums = {view(1, 40, 1), view(1, 40, 2)};
        layer.grad_relu(y, dy, dy, context);
        layer.grad_bias(dy, sums[0], Write::Replace, context);
        layer.grad_relu(near_y, near_dy, near_dy, context);
        layer.grad_bias(near_dy, sums[1], Write::Replace, context);
        EXPECT_EQ(sums[0].values(), sums[1].values());
    }
}

}  // namespace
}  // namespace spillway::sparse::test
