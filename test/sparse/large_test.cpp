// In a program of its own, since it measures the process.

#include <sys/resource.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

TEST(LargeLayer, IsRightInBoundedMemory) {
    constexpr int side = 110000;
    constexpr int batch = 200;
    constexpr size_t elements = size_t{side} * batch;
    Layer layer(random_matrix(uneven_pattern(side, side, 865000.0 / side / side, 1), 2));
    const Pattern pattern = layer.weights().pattern();
    ASSERT_GE(pattern.nonzeros(), 860000);
    const std::vector<float> x = random_values(elements, 3);
    const std::vector<float> dy = random_values(elements, 4);
    std::vector<float> y(elements);
    std::vector<float> dx(elements);
    const auto view = [&](auto &values) { return Tensor::view(values.data(), Type::Float32, batch, side, side, 1); };
    Tensor y_view = view(y);
    Tensor dx_view = view(dx);
    Matrix dw(pattern);
    layer.forward(view(x), y_view);
    layer.grad_a(view(dy), dx_view);
    layer.grad_w(view(x), view(dy), dw);

    // A sample at a time, so that the reference takes little memory itself.
    for (size_t first = 0; first < elements; first += side) {
        const auto sample = [&](const std::vector<float> &all) {
            return std::vector<float>(&all[first], &all[first] + side);
        };
        ASSERT_LT(worst_error(reference_forward(layer.weights(), sample(x), 1), sample(y)), 1);
        ASSERT_LT(worst_error(reference_grad_a(layer.weights(), sample(dy), 1), sample(dx)), 1);
    }
    EXPECT_LT(worst_error(reference_grad_w(pattern, x, dy, batch), dw.values()), 1);

    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    std::cout << pattern.nonzeros() << " nonzeros, " << usage.ru_maxrss * 1024 << " bytes resident at most\n";
    EXPECT_LE(usage.ru_maxrss * 1024, 750000000);
}

}  // namespace
}  // namespace spillway::sparse::test
