#include <HalideBuffer.h>

#include <spillway/sparse/layer.h>

#include "check.h"
#include "differences.h"

int main() {
    Halide::Runtime::Buffer<int> result(1000);
    if (differences(result) != 0 || !is_right_and_pooled(result)) {
        return 1;
    }
    std::vector<float> y;
    spillway::sparse::Layer(spillway::sparse::Pattern(1, 2, {0, 1}, {1}), {3}).forward({1, 2}, 1, y);
    return y == std::vector<float>{6} ? 0 : 1;
}
