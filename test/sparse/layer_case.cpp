#include "sparse/layer_case.h"

#include <cstring>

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

Matrix rounded(const Matrix &matrix, Type type) {
    Tensor values(1, matrix.pattern().nonzeros(), type);
    values.assign(matrix.values());
    return {matrix.pattern(), values.values()};
}

}  // namespace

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
    for (const Pass pass : all_passes) {
        const Sums expected = pass == Pass::Forward ? reference_forward(w, x.tensor.values(), batch, options.groups)
                              : pass == Pass::GradA ? reference_grad_a(w, dy.tensor.values(), batch, options.groups)
                                                    : reference_grad_w(w.pattern(), x.tensor.values(),
                                                                       dy.tensor.values(), batch, options.groups);
        for (const Schedule schedule : every_schedule ? layer.schedules(pass) : std::vector{Schedule::Automatic}) {
            SCOPED_TRACE(testing::Message() << pass << " under " << schedule);
            layer.force(pass, schedule);
            if (pass == Pass::GradW) {
                Matrix dw = random_matrix(w.pattern(), 4);
                layer.grad_w(x.tensor, dy.tensor, dw);
                EXPECT_LT(worst_error(expected, dw.values()), 1);
                continue;
            }
            Activations result(batch, pass == Pass::Forward ? layer.outputs() : layer.inputs(), options.type,
                               layer_case.outputs, 4);
            if (pass == Pass::Forward) {
                layer.forward(x.tensor, result.tensor);
            } else {
                layer.grad_a(dy.tensor, result.tensor);
            }
            EXPECT_LT(worst_error(expected, result.tensor.values(), options.type), 1);
            EXPECT_TRUE(result.gaps_are_intact());
        }
    }
}

Tensor random_tensor(int batch, int features, unsigned seed, Type type, Layout layout) {
    return Activations(batch, features, type, layout == Layout::BatchMajor ? Memory::BatchMajor : Memory::FeatureMajor,
                       seed)
        .tensor;
}

LayerOptions on(Device device) {
    LayerOptions options;
    options.device = device;
    return options;
}

}  // namespace spillway::sparse::test
