// What the passes promise about bits: no dependence on threads, and no leaks of Inf and NaN.

#include <cmath>
#include <numeric>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

std::vector<float> run_pass(Layer &layer, Pass pass, const Tensor &x, const Tensor &dy, Layout layout) {
    Operands operands = operands_for(layer, x, dy, layout);
    operands.run(layer, pass);
    return operands.result(pass);
}

TEST(Threads, ChangeNoBit) {
    LayerOptions options;
    options.block = {4, 4};
    const Matrix w = random_matrix(uneven_pattern(1100, 700, 0.15, 1, options.block), 2);
    for (const auto &[batch, layout] :
         {std::pair{1, Layout::BatchMajor}, {45, Layout::BatchMajor}, {300, Layout::FeatureMajor}}) {
        const Tensor x = random_tensor(batch, 700, 3, Type::Float32, layout);
        const Tensor dy = random_tensor(batch, 1100, 4, Type::Float32, layout);
        for (const Pass pass : all_passes) {
            std::vector<Schedule> schedules = Layer(w, options).schedules(pass);
            schedules.push_back(Schedule::Automatic);
            for (const Schedule schedule : schedules) {
                std::vector<uint32_t> first;
                for (const int threads : {1, 2, 7, 7}) {
                    set_threads(threads);
                    Layer layer(w, options);
                    layer.force(pass, schedule);
                    const std::vector<uint32_t> bits = bits_of(run_pass(layer, pass, x, dy, layout));
                    first = threads == 1 ? bits : first;
                    EXPECT_TRUE(bits == first)
                        << pass << ", " << schedule << ", batch " << batch << ", " << threads << " threads";
                }
            }
        }
    }
    set_threads(0);
}

void plant_non_finite_values(Tensor &tensor) {
    std::vector<float> values = tensor.values();
    values.front() = infinity;
    values[values.size() / 3] = -infinity;
    values[values.size() / 2] = std::nanf("");
    values.back() = std::nanf("");  // where clamped reads land
    tensor.assign(values);
}

SPILLWAY_ON_EACH_DEVICE(Numbers);

void expect_equal_rows(const Layer &layer, Pass pass, int batch, Type type, Layout layout) {
    const int inputs = pass == Pass::Forward ? layer.inputs() : layer.outputs();
    const int outputs = pass == Pass::Forward ? layer.outputs() : layer.inputs();
    const std::vector<float> sample = random_values(static_cast<size_t>(inputs), 3);
    Tensor x(batch, inputs, type, layout);
    x.assign(Tensor::view(sample.data(), Type::Float32, batch, inputs, 0, 1).values());
    Tensor y(batch, outputs, type, layout);
    if (pass == Pass::Forward) {
        layer.forward(x, y, {random_tensor(1, outputs, 4)});
    } else {
        layer.grad_a(x, y);
    }
    const std::vector<uint32_t> bits = bits_of(y.values());
    EXPECT_TRUE(std::equal(bits.begin() + outputs, bits.end(), bits.begin())) << "batch " << batch;
}

TEST_P(Numbers, EqualSamplesGiveEqualBitsAtAnyPosition) {
    const bool is_cpu = GetParam() == Device::Cpu;
    for (unsigned cpu = 0; cpu < (is_cpu ? 3 : 1); cpu++) {
        const CpuLimit limit(cpu);
        for (const auto &[type, block] : {std::pair{Type::Float32, 1},
                                          {Type::Float32, 4},
                                          {Type::Float32, 16},
                                          {Type::Float16, 1},
                                          {Type::BFloat16, 1}}) {
            const LayerOptions options{GetParam(), type, {block, block}};
            Layer layer(random_matrix(uneven_pattern(is_cpu ? 96 : 16, is_cpu ? 320 : 48, 0.4, 1, options.block), 2),
                        options);
            for (const Pass pass : {Pass::Forward, Pass::GradA}) {
                for (const Schedule schedule : layer.schedules(pass)) {
                    SCOPED_TRACE(testing::Message()
                                 << pass << ", " << schedule << ", block " << block << ", " << limit.name);
                    layer.force(pass, schedule);
                    for (const int batch : is_cpu ? std::vector{3, 19, 45, 100, 131} : std::vector{7, 36}) {
                        expect_equal_rows(layer, pass, batch, type, Layout::FeatureMajor);
                        expect_equal_rows(layer, pass, batch, type, Layout::BatchMajor);
                    }
                }
            }
        }
    }
}

TEST_P(Numbers, InfAndNanReachOnlyConnectedOutputs) {
    for (const auto &[type, block, groups] : {std::tuple{Type::Float32, 1, 1},
                                              {Type::Float32, 4, 1},
                                              {Type::Float32, 16, 1},
                                              {Type::Float32, 4, 2},
                                              {Type::Float16, 1, 1},
                                              {Type::BFloat16, 1, 3}}) {
        LayerOptions options = on(GetParam());
        options.type = type;
        options.block = {block, block};
        options.groups = groups;
        const Pattern pattern =
            uneven_pattern(groups == 1 ? 277 : 48 * groups, 85 - groups / 2, 0.15, 1, options.block);
        Tensor values = random_tensor(1, pattern.nonzeros(), 2, type);
        plant_non_finite_values(values);
        const Matrix w(pattern, values.values());
        Layer layer(w, options);
        for (const auto &[batch, layout] : {std::pair{3, Layout::BatchMajor},
                                            {37, Layout::BatchMajor},
                                            {36, Layout::FeatureMajor},
                                            {GetParam() == Device::Cpu ? 64 : 4, Layout::FeatureMajor}}) {
            Tensor x = random_tensor(batch, layer.inputs(), 3, type, layout);
            Tensor dy = random_tensor(batch, layer.outputs(), 4, type, layout);
            plant_non_finite_values(x);
            plant_non_finite_values(dy);
            const std::array<Sums, 3> expected = {reference_forward(w, x.values(), batch, groups),
                                                  reference_grad_a(w, dy.values(), batch, groups),
                                                  reference_grad_w(pattern, x.values(), dy.values(), batch, groups)};
            for (const Pass pass : all_passes) {
                for (const Schedule schedule : layer.schedules(pass)) {
                    layer.force(pass, schedule);
                    EXPECT_LT(worst_error(expected.at(static_cast<size_t>(pass)), run_pass(layer, pass, x, dy, layout),
                                          pass == Pass::GradW ? Type::Float32 : type),
                              1)
                        << pass << ", " << schedule << ", batch " << batch << ", block " << block;
                }
            }
        }
    }
}

TEST_P(Numbers, ADensePlanSpreadsNothingAndKeepsItsEpilogue) {
    LayerOptions options = on(GetParam());
    options.groups = 2;
    Layer layer(Matrix(Pattern(4, 2, {0, 1, 1, 2, 2}, {0, 0}), {1, 1}), options);
    layer.force(Pass::Forward, Schedule::Dense);
    Tensor x(3, 4);
    x.assign({1, std::nanf(""), 1, 1, 2, 2, 2, 2, -infinity, 1, infinity, 1});
    Tensor bias(1, 4);
    bias.assign({10, 20, 30, -40});
    Activations y(3, 4, Type::Float32, Memory::PaddedRows, 1);
    layer.forward(x, y.tensor, {bias, true});
    EXPECT_THAT(y.tensor.values(), testing::ElementsAre(11, 20, 31, 0, 12, 20, 32, 0, 0, 20, infinity, 0));
    EXPECT_TRUE(y.gaps_are_intact());
}

TEST_P(Numbers, ALayerThatIsHardlySparseSpreadsNothing) {
    for (const int holes : {0, 40}) {
        Dense dense{70, 67, random_values(size_t{70} * 67, 1)};
        for (int hole = 0; hole < holes; hole++) {
            dense.values[static_cast<size_t>(hole) * 68] = 0;
        }
        const Matrix w = from_dense(dense);
        const Layer layer(w, on(GetParam()));
        const FrozenLayer frozen(w, on(GetParam()));
        if (GetParam() == Device::Cpu) {
            ASSERT_EQ(layer.plan(Pass::Forward, 256).schedule, Schedule::Dense);
        } else if (holes > 0) {
            EXPECT_NE(layer.plan(Pass::Forward, 256).schedule, Schedule::Dense) << "it would wait for the device";
        }
        Operands operands = operands_for(layer, random_tensor(256, 67, 2), random_tensor(256, 70, 3));
        operands.run(layer, Pass::Forward);
        const std::vector<uint32_t> finite = bits_of(operands.y.values());
        // In more samples than are computed at once.
        for (Tensor *tensor : {&operands.x, &operands.dy}) {
            std::vector<float> values = tensor->values();
            for (size_t sample = 0; sample < 37; sample++) {
                values[sample * static_cast<size_t>(tensor->features() + 1)] = sample % 2 == 0 ? infinity : NAN;
            }
            tensor->assign(values);
        }
        operands.run(layer, Pass::Forward);
        EXPECT_LT(operands.error(Pass::Forward, w), 1);
        constexpr ptrdiff_t touched = ptrdiff_t{37} * 70;
        EXPECT_TRUE(std::equal(finite.begin() + touched, finite.end(), bits_of(operands.y.values()).begin() + touched));
        operands.y = Tensor(256, 70);
        frozen.forward(operands.x, operands.y);
        EXPECT_LT(operands.error(Pass::Forward, w), 1);
        layer.backward(operands.x, operands.dy, operands.dx, operands.dw);
        EXPECT_LT(operands.error(Pass::GradA, w), 1);
        EXPECT_LT(operands.error(Pass::GradW, w), 1);
    }
}

TEST_P(Numbers, ReluKeepsNanAndInf) {
    Layer layer(from_dense({1, 1, {1}}), on(GetParam()));
    Tensor x(6, 1);
    x.assign({std::nanf(""), -std::nanf(""), infinity, -infinity, -1e-30F, 2});
    Tensor y(6, 1);
    layer.forward(x, y, {{}, true});
    EXPECT_THAT(y.values(), testing::ElementsAre(testing::IsNan(), testing::IsNan(), infinity, 0, 0, 2));
}

TEST(Types, RoundToTheNearestEven) {
    Tensor half(1, 9, Type::Float16);
    half.assign({1 + 0x1p-11F, 1 + 0x3p-11F, 65519, 65520, 0x1p-24F, 0x1p-25F, 0x3p-25F, -0x1.ffep-15F, std::nanf("")});
    EXPECT_THAT(half.values(), testing::ElementsAre(1, 1 + 0x1p-9F, 65504, infinity, 0x1p-24F, 0, 0x1p-23F, -0x1p-14F,
                                                    testing::IsNan()));
    Tensor brain(1, 4, Type::BFloat16);
    brain.assign({1 + 0x1p-8F, 1 + 0x3p-8F, -0x1.ffp127F, std::nanf("")});
    EXPECT_THAT(brain.values(), testing::ElementsAre(1, 1 + 0x1p-6F, -infinity, testing::IsNan()));
}

TEST_P(Numbers, KernelsRoundEvery16BitValueAsTheHostDoes) {
    std::vector<uint16_t> every(1 << 16);
    std::iota(every.begin(), every.end(), 0);
    for (const char *cpu : {"baseline", ""}) {
        setenv("SPILLWAY_CPU", cpu, 1);
        for (const Type type : {Type::Float16, Type::BFloat16}) {
            LayerOptions options = on(GetParam());
            options.type = type;
            Layer layer(from_dense({1, 1, {1.5}}), options);  // which makes ties
            const Tensor x = Tensor::view(every.data(), type, 1 << 16, 1, 1, 1);
            std::vector<float> products = x.values();
            for (float &value : products) {
                value *= 1.5F;
            }
            Tensor expected(1 << 16, 1, type);
            expected.assign(products);
            EXPECT_THAT(run_pass(layer, Pass::Forward, x, x, Layout::BatchMajor),
                        testing::Pointwise(testing::NanSensitiveFloatNear(0), expected.values()));
        }
    }
}

}  // namespace
}  // namespace spillway::sparse::test
