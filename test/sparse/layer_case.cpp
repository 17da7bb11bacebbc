#include "sparse/layer_case.h"

#include <cstring>
#include <random>

#include "runtime/pool_cache.h"

namespace spillway::sparse::test {
namespace {

/** NaN in every type, so that reading a gap spoils a result. */
constexpr uint32_t gap = 0xFFFFFFFF;

Tensor make_tensor(int batch, int features, Type type, Memory memory, std::vector<uint32_t> &words) {
    if (memory == Memory::BatchMajor || memory == Memory::FeatureMajor) {
        return {batch, features, type, memory == Memory::BatchMajor ? Layout::BatchMajor : Layout::FeatureMajor};
    }
    int64_t sample_stride = features + 3;
    int64_t feature_stride = 1;
    if (memory != Memory::PaddedRows) {
        sample_stride = memory == Memory::Scattered ? 2 : 1;
        feature_stride = sample_stride * batch + 4;
    }
    words.assign(static_cast<size_t>(batch * sample_stride + features * feature_stride + 2), gap);
    return Tensor::view(&words[1], type, batch, features, sample_stride, feature_stride);
}

}  // namespace

LayerCase random_case(Device device, unsigned seed, int largest) {
    std::mt19937 random(seed);
    const auto pick = [&](const auto &choices) { return *(choices.begin() + random() % choices.size()); };
    const auto size = [&](int limit) { return 1 + static_cast<int>(random() % static_cast<unsigned>(limit)); };
    LayerOptions options = on(device);
    options.type = pick(std::vector{Type::Float32, Type::Float32, Type::Float32, Type::Float16, Type::BFloat16});
    options.block =
        pick(std::vector<Block>{{1, 1}, {1, 1}, {1, 1}, {4, 4}, {8, 8}, {16, 16}, {1, 4}, {4, 1}, {3, 5}, {32, 4}});
    options.groups = pick(std::vector{1, 1, 1, 2, 3});
    const auto side = [&](int block) {
        const int any = size(pick(std::vector{4, 40, largest / options.groups}));
        return random() % 2 == 0 ? any : (any + block - 1) / block * block;
    };
    const int rows = side(options.block.rows);
    const int columns = side(options.block.columns);
    const double density = pick(std::vector{0.0, 0.002, 0.02, 0.1, 0.1, 0.3, 0.7, 1.0});
    const Block drawn = random() % 4 == 0 ? Block{} : options.block;  // a layer takes partial blocks too
    const Pattern pattern =
        uneven_pattern(rows * options.groups, columns, density, seed, drawn, pick(std::vector{0.0, 0.9, 2.0}));
    const int batch = pick(std::vector{1, size(8), size(40), 4 * size(largest / 20), size(largest / 4)});
    const std::vector memories = {Memory::BatchMajor, Memory::FeatureMajor,  Memory::FeatureMajor,
                                  Memory::PaddedRows, Memory::PaddedColumns, Memory::Scattered};
    return {pattern, batch, options, pick(memories), pick(memories)};
}

std::vector<uint32_t> bits_of(const std::vector<float> &values) {
    std::vector<uint32_t> bits(values.size());
    std::memcpy(bits.data(), values.data(), values.size() * sizeof(float));
    return bits;
}

Matrix rounded(const Matrix &matrix, Type type) {
    Tensor values(1, matrix.pattern().nonzeros(), type);
    values.assign(matrix.values());
    return {matrix.pattern(), values.values()};
}

Activations::Activations(int batch, int features, Type type, Memory memory, unsigned seed)
    : tensor(make_tensor(batch, features, type, memory, words)) {
    tensor.assign(random_values(static_cast<size_t>(batch) * static_cast<size_t>(features), seed));
}

bool Activations::gaps_are_intact() {
    const std::vector<float> values = tensor.values();
    const std::vector<uint32_t> before = words;
    std::fill(words.begin(), words.end(), gap);
    tensor.assign(values);
    return words == before;
}

void expect_right(const LayerCase &layer_case, bool every_schedule) {
    const LayerOptions &options = layer_case.options;
    const int batch = layer_case.batch;
    Layer layer(random_matrix(layer_case.pattern, 1), options);
    const Matrix w = rounded(layer.weights(), options.type);
    const Activations x(batch, layer.inputs(), options.type, layer_case.inputs, 2);
    const Activations dy(batch, layer.outputs(), options.type, layer_case.inputs, 3);
    std::vector<Sums> expected;
    for (const Pass pass : all_passes) {
        expected.push_back(reference_of(pass, w, x.tensor, dy.tensor, options.groups));
        for (const Schedule schedule : every_schedule ? layer.schedules(pass) : std::vector{Schedule::Automatic}) {
            SCOPED_TRACE(testing::Message() << pass << " under " << schedule);
            layer.force(pass, schedule);
            const int features = pass == Pass::Forward ? layer.outputs() : layer.inputs();
            Activations result(pass == Pass::GradW ? 0 : batch, features, options.type, layer_case.outputs, 4);
            Operands operands{x.tensor, dy.tensor, result.tensor, result.tensor, random_matrix(w.pattern(), 4)};
            operands.run(layer, pass);
            EXPECT_LT(
                worst_error(expected.back(), operands.result(pass), pass == Pass::GradW ? Type::Float32 : options.type),
                1);
            EXPECT_TRUE(result.gaps_are_intact());
        }
        layer.force(pass, Schedule::Automatic);
    }
    SCOPED_TRACE("backward");
    Activations dx(batch, layer.inputs(), options.type, layer_case.outputs, 4);
    Matrix dw = random_matrix(w.pattern(), 4);
    layer.backward(x.tensor, dy.tensor, dx.tensor, dw);
    EXPECT_LT(worst_error(expected.at(static_cast<size_t>(Pass::GradA)), dx.tensor.values(), options.type), 1);
    EXPECT_LT(worst_error(expected.at(static_cast<size_t>(Pass::GradW)), dw.values()), 1);
    EXPECT_TRUE(dx.gaps_are_intact());
}

Tensor random_tensor(int batch, int features, unsigned seed, Type type, Layout layout) {
    return Activations(batch, features, type, layout == Layout::BatchMajor ? Memory::BatchMajor : Memory::FeatureMajor,
                       seed)
        .tensor;
}

int64_t release_spilled_pools() {
    runtime::release_pools_of_layers();
    return release_pools();
}

LayerOptions on(Device device) {
    LayerOptions options;
    options.device = device;
    return options;
}

}  // namespace spillway::sparse::test
