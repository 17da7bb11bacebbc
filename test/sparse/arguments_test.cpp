// Bad input gets a clear error, and loses nothing.

#include <sys/mman.h>
#include <unistd.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

class Arguments : public testing::Test {
protected:
    Layer layer{random_matrix(uneven_pattern(6, 4, 0.5, 1, {}, 0), 2)};
    Tensor x = random_tensor(3, 4, 3);
    Tensor y = random_tensor(3, 6, 4);
    std::vector<float> memory = std::vector<float>(100);

    Tensor view(size_t first, int features, int64_t sample_stride, int64_t feature_stride = 1) {
        return Tensor::view(&memory[first], Type::Float32, 3, features, sample_stride, feature_stride);
    }
};

TEST_F(Arguments, OfAPatternAreChecked) {
    EXPECT_THAT([] { Pattern(1, 2, {0, 1}, {2}); }, throws("column 2 is outside"));
    EXPECT_THAT([] { Pattern(1, 2, {0, 1}, {-1}); }, throws("column -1 is outside"));
    EXPECT_THAT([] { Pattern(-1, 2, {}, {}); }, throws("can't be -1 by 2"));
    EXPECT_THAT([] { Pattern(1, 2, {0, 2}, {1, 0}); }, throws("don't rise"));
    EXPECT_THAT([] { Pattern(1, 2, {0, 2}, {1, 1}); }, throws("don't rise"));
    EXPECT_THAT([] { Pattern(2, 2, {0, 1}, {1}); }, throws("one more offset"));
    EXPECT_THAT([] { Pattern(2, 2, {0, 2, 1}, {1}); }, throws("must rise"));
    EXPECT_THAT([] { Matrix(Pattern(1, 2, {0, 1}, {1}), {1, 2}); }, throws("there are 2 values"));
}

TEST_F(Arguments, OfATensorAreChecked) {
    EXPECT_THAT([] { Tensor(-1, 2); }, throws("can't be -1 by 2"));
    EXPECT_THAT([&] { view(0, 4, -4); }, throws("a stride must be from 0"));
    EXPECT_THAT([] { Tensor::view(static_cast<void *>(nullptr), Type::Float32, 1, 1, 1, 1); }, throws("null"));
    EXPECT_THAT([&] { x.assign({1}); }, throws("can't take 1 values"));
}

TEST_F(Arguments, OfALayerAreChecked) {
    const auto make = [&](const std::function<void(LayerOptions &)> &change) {
        return [this, change] {
            LayerOptions options;
            change(options);
            Layer(layer.weights(), options);
        };
    };
    EXPECT_THAT(make([](LayerOptions &options) { options.groups = 4; }), throws("6 rows don't make 4 groups"));
    EXPECT_THAT(make([](LayerOptions &options) { options.groups = 0; }), throws("0 groups"));
    EXPECT_THAT(make([](LayerOptions &options) { options.block = {0, 4}; }), throws("block can't be 0 by 4"));
    EXPECT_THAT(make([](LayerOptions &options) { options.memory_budget = -1; }), throws("budget can't be -1"));
    EXPECT_THAT([&] { layer.force(Pass::Forward, Schedule::Blocks); }, throws("no schedule 'blocks', only: rows"));
    EXPECT_THAT([&] { layer.largest_gradients(x, y, -1); }, throws("can't be -1"));
    EXPECT_THAT([] { set_threads(-1); }, throws("can't be -1"));
}

TEST_F(Arguments, OfTheWrongShapeOrTypeLeaveTheOutputAlone) {
    const std::vector<float> before = y.values();
    EXPECT_THAT([&] { layer.forward(Tensor(3, 5), y); }, throws("X is [3, 5], but must be [3, 4]"));
    EXPECT_THAT([&] { layer.forward(Tensor(2, 4), y); }, throws("Y is [3, 6], but must be [2, 6]"));
    EXPECT_THAT([&] { layer.forward(Tensor(3, 4, Type::Float16), y); }, throws("X is float16, but must be float32"));
    EXPECT_THAT([&] { layer.forward(x, y, {Tensor(1, 4)}); }, throws("the bias is [1, 4], but must be [1, 6]"));
    EXPECT_THAT([&] { layer.grad_a(x, y); }, throws("dY is [3, 4], but must be [3, 6]"));
    EXPECT_THAT([&] { layer.grad_w(x, Tensor(2, 6), layer.weights()); }, throws("dY is [2, 6]"));
    EXPECT_THAT([&] { layer.combine(y, 1, x, 1); }, throws("the source is [3, 4]"));
    EXPECT_EQ(y.values(), before);
}

TEST_F(Arguments, MadeForAnotherPatternAreRefused) {
    Matrix stale(layer.weights().pattern());
    const std::vector<float> weights = layer.weights().values();
    EXPECT_THAT([&] { layer.change_pattern(uneven_pattern(6, 5, 0.5, 1)); }, throws("the new pattern is [6, 5]"));
    EXPECT_EQ(layer.weights().values(), weights);
    const PatternChange change = layer.change_pattern(shuffled_pattern(stale.pattern(), 0.5, 1));
    ASSERT_EQ(layer.weights().pattern().nonzeros(), stale.pattern().nonzeros());
    EXPECT_THAT([&] { layer.grad_w(x, y, stale); }, throws("dW was made for another pattern"));
    EXPECT_THAT([&] { layer.combine(layer.weights(), 1, stale, 1); }, throws("the source was made for another"));
    EXPECT_THAT([&] { change.carry(layer.weights()); }, throws("the state was made for another"));
}

TEST_F(Arguments, OutliveAPatternChange) {
    const Pattern &before = layer.weights().pattern();
    layer.change_pattern(uneven_pattern(6, 4, 0, 1));
    EXPECT_GT(before.nonzeros(), 0);
}

TEST_F(Arguments, CannotReshapeOrEmptyTheLayer) {
    layer.weights() = Matrix(uneven_pattern(7, 4, 0.5, 1));
    EXPECT_EQ(layer.outputs(), 6);
    EXPECT_THAT([&] { layer.forward(x, y); }, throws("the new pattern is [7, 4]"));
    const Layer other = std::move(layer);
    EXPECT_THAT([&] { layer.inputs(); }, throws("moved from"));
}

TEST_F(Arguments, AreNotReadPastTheirEnd) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    auto *pages =
        static_cast<float *>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    float *end = pages + page / sizeof(float);
    ASSERT_EQ(mprotect(end, page, PROT_NONE), 0);
    Matrix dw(layer.weights().pattern());
    for (const int batch : {1, 7, 33, 64, 100}) {
        std::vector<float> results(static_cast<size_t>(batch) * 12);
        for (const auto [sample_stride, feature_stride] : {std::array{1, batch}, {4, 1}}) {
            Tensor input =
                Tensor::view(end - int64_t{batch} * 4, Type::Float32, batch, 4, sample_stride, feature_stride);
            input.assign(random_values(static_cast<size_t>(batch) * 4, 1));
            for (const auto [across, down] : {std::array{1, batch}, {6, 1}, {2, 2 * batch}}) {
                Tensor output = Tensor::view(results.data(), Type::Float32, batch, 6, across, down);
                layer.forward(input, output);
                layer.grad_w(input, output, dw);
                EXPECT_LT(worst_error(reference_forward(layer.weights(), input.values(), batch), output.values()), 1);
            }
        }
    }
    munmap(pages, 2 * page);
}

TEST_F(Arguments, ThatOverlapAreRefusedButInterleavedOnesAreNot) {
    Tensor overlapping = view(3, 6, 10);
    EXPECT_THAT([&] { layer.forward(view(0, 4, 10), overlapping); }, throws("Y overlaps X"));
    Tensor wrapping = view(5, 6, 10);
    EXPECT_THAT([&] { layer.forward(view(0, 4, 10), wrapping); }, throws("Y overlaps X"));
    Tensor repeating = view(0, 6, 5);
    EXPECT_THAT([&] { layer.forward(x, repeating); }, throws("Y's strides make its elements overlap"));
    Tensor constant = Tensor::view(static_cast<const float *>(memory.data()), Type::Float32, 3, 6, 6, 1);
    EXPECT_THAT([&] { layer.forward(x, constant); }, throws("Y is a view of const memory"));

    Tensor left = view(0, 4, 10);
    Tensor right = view(4, 6, 10);
    left.assign(x.values());
    layer.forward(left, right);
    EXPECT_LT(worst_error(reference_forward(layer.weights(), x.values(), 3), right.values()), 1);
}

}  // namespace
}  // namespace spillway::sparse::test
