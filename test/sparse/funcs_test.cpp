// The passes as stages of a user's JIT pipeline.

#include <sstream>

#include <spillway/sparse/funcs.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

using Halide::Buffer;
using Halide::Expr;
using Halide::Func;
using Halide::Var;

Halide::Target target_of(Device device) {
    const Halide::Target host = Halide::get_host_target();
    return device == Device::Cpu ? host
           : device == Device::Cuda
               ? host.with_feature(Halide::Target::CUDA).with_feature(Halide::Target::CUDACapability80)
               : host.with_feature(Halide::Target::OpenCL);
}

Buffer<float> empty_buffer(int batch, int features, Layout layout) {
    return layout == Layout::FeatureMajor ? Buffer<float>(batch, features)
                                          : Buffer<float>(features, batch).transposed(0, 1);
}

Buffer<float> random_buffer(int batch, int features, Layout layout, unsigned seed) {
    Buffer<float> buffer = empty_buffer(batch, features, layout);
    const std::vector<float> values = random_values(buffer.number_of_elements(), seed);
    std::copy(values.begin(), values.end(), buffer.data());
    buffer.set_host_dirty();
    return buffer;
}

std::vector<float> batch_major(Buffer<float> buffer) {
    buffer.copy_to_host();
    return Tensor::view(buffer.data(), Type::Float32, buffer.width(), buffer.height(), buffer.dim(0).stride(),
                        buffer.dim(1).stride())
        .values();
}

Halide::ImageParam image_in(Layout layout) {
    Halide::ImageParam image(Halide::Float(32), 2);
    if (layout == Layout::BatchMajor) {
        image.dim(0).set_stride(Expr()).dim(1).set_stride(1);
    }
    return image;
}

class CountLowerings : public Halide::Internal::IRMutator {
public:
    explicit CountLowerings(int &counter) : count(counter) {}

    using IRMutator::mutate;
    Halide::Internal::Stmt mutate(const Halide::Internal::Stmt &pipeline) override {
        count++;
        return pipeline;
    }

private:
    int &count;
};

/** For each loop over a segment's steps, whether its body still tests the step. */
class FindStepGuards : public Halide::Internal::IRMutator {
public:
    FindStepGuards(Device device, std::vector<bool> &found)
        : name(device == Device::Cpu ? "step$y" : "step$z"), is_guarded(found) {}

private:
    using IRMutator::visit;

    Halide::Internal::Stmt visit(const Halide::Internal::For *loop) override {
        if (Halide::Internal::ends_with(loop->name, name)) {
            std::ostringstream body;
            body << loop->body;
            is_guarded.push_back(body.str().find("if (") != std::string::npos);
        }
        return IRMutator::visit(loop);
    }

    std::string name;
    std::vector<bool> &is_guarded;
};

/** For each place that computes a band's sums, how many loops are around it. */
class CountLoopsAroundSums : public Halide::Internal::IRMutator {
public:
    explicit CountLoopsAroundSums(std::vector<int> &found) : counts(found) {}

private:
    using IRMutator::visit;

    Halide::Internal::Stmt visit(const Halide::Internal::For *loop) override {
        const Halide::Internal::ScopedValue inside(depth, depth + 1);
        return IRMutator::visit(loop);
    }

    Halide::Internal::Stmt visit(const Halide::Internal::ProducerConsumer *stage) override {
        if (stage->is_producer && stage->name.substr(0, stage->name.find('$')) == "sums") {
            counts.push_back(depth);
        }
        return IRMutator::visit(stage);
    }

    int depth = 0;
    std::vector<int> &counts;
};

void expect_right_as_weights_change(const Halide::Target &target, const FuncsOptions &options, int rows, int columns) {
    const Layout layout = options.layout;
    LayerFuncs layer(Matrix(uneven_pattern(rows, columns, 0.5, 1)), target, options);
    Halide::ImageParam x = image_in(layout);
    Halide::ImageParam dy = image_in(layout);
    Halide::Param<int> batch;
    Halide::Pipeline pipeline({layer.forward(x, batch), layer.grad_a(dy, batch), layer.grad_w(x, dy, batch)});
    int lowerings = 0;
    pipeline.add_custom_lowering_pass(new CountLowerings(lowerings));
    enable(pipeline);
    for (const auto &[samples, density] : {std::pair{70, 0.2}, {3, 0.05}, {33, 1.0}, {8, 0.0}}) {
        SCOPED_TRACE(testing::Message() << "batch " << samples << ", density " << density);
        const Matrix w = random_matrix(uneven_pattern(rows, columns, density, 2, options.block), 3);
        layer.set_weights(w);
        batch.set(samples);
        x.set(random_buffer(samples, columns * options.groups, layout, 4));
        dy.set(random_buffer(samples, rows, layout, 5));
        Buffer<float> y = empty_buffer(samples, rows, layout);
        Buffer<float> dx = empty_buffer(samples, columns * options.groups, layout);
        Buffer<float> dw(std::max(w.pattern().nonzeros(), 1));
        pipeline.realize({y, dx, dw}, target);
        dw.copy_to_host();
        const std::vector<float> inputs = batch_major(x.get());
        const std::vector<float> gradients = batch_major(dy.get());
        EXPECT_LT(worst_error(reference_forward(w, inputs, samples, options.groups), batch_major(y)), 1);
        EXPECT_LT(worst_error(reference_grad_a(w, gradients, samples, options.groups), batch_major(dx)), 1);
        EXPECT_LT(worst_error(reference_grad_w(w.pattern(), inputs, gradients, samples, options.groups),
                              {dw.data(), dw.data() + w.pattern().nonzeros()}),
                  1);
    }
    EXPECT_EQ(lowerings, 1);
}

SPILLWAY_ON_EACH_DEVICE(Funcs);

TEST_P(Funcs, FollowNewWeightsWithoutRecompiling) {
    expect_right_as_weights_change(target_of(GetParam()), {}, 300, 70);
}

TEST_P(Funcs, TakeOddBlocksInGroupsBatchMajor) {
    expect_right_as_weights_change(target_of(GetParam()), {{3, 2}, 2, Layout::BatchMajor}, 2 * 105, 38);
}

TEST_P(Funcs, TakeAnyScratch) {
    for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
        const Halide::MemoryType scratch =
            layout == Layout::BatchMajor ? Halide::MemoryType::Auto : MemoryType::GlobalInterleaved;
        expect_right_as_weights_change(target_of(GetParam()), {{}, 1, layout, scratch}, 70, 1500);
    }
}

TEST_P(Funcs, SuitAConstantBatchAsALayerDoes) {
    const Halide::Target target = target_of(GetParam());
    const Matrix w = random_matrix(uneven_pattern(300, 200, 0.05, 1), 2);
    ASSERT_EQ(Layer(w, on(GetParam())).plan(Pass::Forward, 1).schedule, Schedule::Lanes);
    LayerFuncs layer(Matrix(uneven_pattern(300, 200, 0.05, 3)), target);
    std::vector<Func> results;
    std::vector<Buffer<float>> inputs;
    for (const int batch : {1, 8}) {
        Halide::ImageParam x = image_in(Layout::FeatureMajor);
        x.set(inputs.emplace_back(random_buffer(batch, 200, Layout::FeatureMajor, 4)));
        enable(results.emplace_back(layer.forward(x, batch)));
    }
    layer.set_weights(w);
    for (size_t i = 0; i < results.size(); i++) {
        const int batch = inputs[i].width();
        const Buffer<float> y = results[i].realize({batch, 300}, target);
        EXPECT_LT(worst_error(reference_forward(w, batch_major(inputs[i]), batch), batch_major(y)), 1);
    }
}

TEST_P(Funcs, FuseWithTheStagesAroundThem) {
    constexpr int batch = 40;
    const Matrix first = random_matrix(uneven_pattern(50, 30, 0.3, 1), 2);
    const Matrix second = random_matrix(uneven_pattern(20, 50, 0.3, 3), 4);
    const Halide::Target target = target_of(GetParam());
    const Var sample;
    const Var feature;
    Func pixels("pixels");
    pixels(sample, feature) = Halide::cast<uint8_t>(sample * 7 + feature * 3);
    Buffer<float> bias(50);
    bias.for_each_element([&](int output) { bias(output) = static_cast<float>(output); });
    bias.set_host_dirty();
    const Func hidden =
        LayerFuncs(first, target).forward(pixels, batch, [&](const Expr &sum, const Var &, const Var &output) {
            return max(sum + bias(output), 0);
        });
    Func out = LayerFuncs(second, target).forward(hidden, batch);
    enable(out);

    std::vector<float> x(size_t{batch} * 30);
    for (size_t i = 0; i < x.size(); i++) {
        x[i] = static_cast<uint8_t>(i / 30 * 7 + i % 30 * 3);
    }
    std::vector<float> activations;
    for (const Sum &sum : reference_forward(first, x, batch)) {
        activations.push_back(
            static_cast<float>(std::max(sum.value + static_cast<double>(activations.size() % 50), 0.0)));
    }
    const Sums expected = reference_forward(second, activations, batch);
    const std::vector<float> found = batch_major(out.realize({batch, 20}, target));
    for (size_t i = 0; i < found.size(); i++) {
        ASSERT_NEAR(found[i], expected[i].value, 2e-3) << i;  // of sums in the hundreds
    }
}

TEST_P(Funcs, FinishMayReadTheSumThroughOtherFuncs) {
    constexpr int batch = 12;
    const Matrix w = random_matrix(uneven_pattern(20, 30, 0.3, 1), 2);
    const Halide::Target target = target_of(GetParam());
    Halide::ImageParam x = image_in(Layout::FeatureMajor);
    x.set(random_buffer(batch, 30, Layout::FeatureMajor, 3));
    // Each doubles it.
    const std::vector<LayerFuncs::Finish> finishes = {
        [](const Expr &sum, const Var &sample, const Var &output) -> Expr {
            Func named;
            named(sample, output) = sum;
            return named(sample, output) + sum;
        },
        [](const Expr &sum, const Var &, const Var &) { return Halide::sum(sum * (Halide::RDom(0, 2) * 2)); }};
    for (const LayerFuncs::Finish &finish : finishes) {
        Func out = LayerFuncs(w, target).forward(x, batch, finish);
        enable(out);
        std::vector<float> found = batch_major(out.realize({batch, 20}, target));
        std::for_each(found.begin(), found.end(), [](float &value) { value /= 2; });
        EXPECT_LT(worst_error(reference_forward(w, batch_major(x.get()), batch), found), 1);
    }
}

// A guard would still be right, but would make every row take as long as all of W.
TEST_P(Funcs, EndEachLoopWithItsRow) {
    const Halide::Target target = target_of(GetParam());
    Func out = LayerFuncs(Matrix(uneven_pattern(50, 30, 0.3, 1)), target).forward(image_in(Layout::FeatureMajor), 64);
    std::vector<bool> is_guarded;
    out.add_custom_lowering_pass(new FindStepGuards(GetParam(), is_guarded));
    enable(out);
    out.compile_to_module(out.infer_arguments(), "forward", target);
    EXPECT_THAT(is_guarded, testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(false)));
}

// Inside any loop but those over tasks and bands they would still be right, but be computed several times.
TEST(CpuFuncs, SumEachBandOnce) {
    const Halide::Target target = target_of(Device::Cpu);
    for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
        FuncsOptions options;
        options.layout = layout;
        Func out = LayerFuncs(Matrix(uneven_pattern(50, 30, 0.3, 1)), target, options).forward(image_in(layout), 64);
        std::vector<int> counts;
        out.add_custom_lowering_pass(new CountLoopsAroundSums(counts));
        out.compile_to_module(out.infer_arguments(), "forward", target);
        EXPECT_THAT(counts, testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(testing::Le(2))));
    }
}

TEST(FuncsArguments, AreChecked) {
    const Matrix w(uneven_pattern(6, 4, 0.5, 1));
    LayerFuncs layer(w, Halide::get_host_target());
    EXPECT_THAT([&] { layer.forward(Func(), 1); }, throws("X must be a Func of (sample, feature)"));
    EXPECT_THAT([&] { layer.grad_a(image_in(Layout::FeatureMajor), 1.5F); }, throws("int32"));
    EXPECT_THAT([&] { layer.set_weights(Matrix(uneven_pattern(6, 5, 0.5, 1))); }, throws("[6, 5]"));
    EXPECT_THAT([&] { LayerFuncs(w, Halide::get_host_target(), {{}, 4}); }, throws("4 groups"));
}

}  // namespace
}  // namespace spillway::sparse::test
