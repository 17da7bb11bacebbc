#include <spillway/sparse/layer.h>

#include <algorithm>
#include <string>
#include <thread>

#include <HalideBuffer.h>

#include "sparse/segments.h"
#include "spillway_forward.h"

namespace spillway::sparse {
namespace {

/** As many as leave a strip of X in a 32 KB L1 cache, or more if segments would be too short to
 * repay loading and storing their sums. */
int partition_columns(const Pattern &pattern) {
    constexpr double cached_columns = 104;
    constexpr double shortest_segment = 8;
    const double columns_per_entry = 1.0 * pattern.rows() * pattern.columns() / std::max(pattern.nonzeros(), 1);
    return static_cast<int>(std::clamp<double>(shortest_segment * columns_per_entry, cached_columns, INT32_MAX));
}

/** Each task packs its strip of X again, so make no more of them than keep the cores busy. */
int bands_per_task(int bands, int batch) {
    static const int wanted_tasks = 2 * static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
    const int strips = (batch + strip_samples - 1) / strip_samples;
    const int tasks_per_strip = (wanted_tasks + strips - 1) / strips;
    return (bands + tasks_per_strip - 1) / tasks_per_strip;
}

}  // namespace

Layer::Layer(Pattern pattern, const std::vector<float> &values) : weight_pattern(std::move(pattern)) {
    if (values.size() != weight_pattern.indices().size()) {
        throw Error("the pattern has " + std::to_string(weight_pattern.nonzeros()) + " entries, but there are " +
                    std::to_string(values.size()) + " values");
    }
    segments = std::make_shared<Segments>(cut_into_segments(weight_pattern, partition_columns(weight_pattern)));
    for (const int32_t source : segments->sources) {
        packed_values.push_back(values[static_cast<size_t>(source)]);
    }
}

void Layer::forward(const std::vector<float> &x, int batch, std::vector<float> &y) const {
    const Pattern &w = weight_pattern;
    if (batch < 0 || static_cast<int64_t>(x.size()) != int64_t{w.columns()} * batch) {
        throw Error("X has " + std::to_string(x.size()) + " elements, not " + std::to_string(w.columns()) +
                    " inputs by a batch of " + std::to_string(batch));
    }
    if (int64_t{std::max(w.rows(), w.columns())} * batch > INT32_MAX / int64_t{sizeof(float)}) {
        throw Error("X and Y must each be under 2 GiB; split the batch");
    }
    if (&x == &y) {
        throw Error("X and Y must be different vectors");
    }
    y.resize(static_cast<size_t>(int64_t{w.rows()} * batch));
    if (w.nonzeros() == 0 || y.empty()) {
        std::fill(y.begin(), y.end(), 0.0F);
        return;
    }
    using Halide::Runtime::Buffer;
    Buffer<const int32_t> list(&segments->list.front().row, 3, segments->per_band, segments->bands);
    Buffer<const int32_t> columns(segments->columns.data(), w.nonzeros());
    Buffer<const float> values(packed_values.data(), w.nonzeros());
    Buffer<const float> input(x.data(), batch, w.columns());
    Buffer<float> output(y.data(), batch, w.rows());
    if (const int code = spillway_forward(bands_per_task(segments->bands, batch), list, columns, values, input, output);
        code != 0) {
        throw Error("the forward pass failed with Halide error " + std::to_string(code));
    }
}

}  // namespace spillway::sparse
