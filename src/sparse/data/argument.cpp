#include "sparse/data/argument.h"

#include <algorithm>

namespace spillway::sparse {

Argument::Argument(halide_type_t type, std::initializer_list<halide_dimension_t> dimensions) {
    buffer.type = type;
    buffer.dimensions = static_cast<int>(dimensions.size());
    std::copy(dimensions.begin(), dimensions.end(), dim.begin());
}

Argument Argument::as(halide_type_t type, std::initializer_list<int> extents) const {
    Argument reshaped = *this;
    reshaped.buffer.type = type;
    reshaped.buffer.dimensions = 0;
    int64_t stride = 1;
    for (const int extent : extents) {
        reshaped.dim.at(static_cast<size_t>(reshaped.buffer.dimensions++)) = {0, extent, static_cast<int>(stride)};
        stride *= extent;
    }
    return reshaped;
}

Argument Argument::cropped(size_t dimension, int64_t first, int count) const {
    Argument part = *this;
    const int64_t skipped = first * dim.at(dimension).stride * buffer.type.bytes();
    if (buffer.device != 0) {
        part.buffer.device += static_cast<uint64_t>(skipped);
    } else {
        part.buffer.host += skipped;
    }
    part.dim.at(dimension).extent = count;
    return part;
}

int64_t Argument::span_bytes() const {
    int64_t last = 0;
    for (size_t d = 0; d < static_cast<size_t>(buffer.dimensions); d++) {
        if (dim.at(d).extent == 0) {
            return 0;
        }
        last += int64_t{dim.at(d).extent - 1} * dim.at(d).stride;
    }
    int64_t bytes = 0;
    return __builtin_mul_overflow(last + 1, buffer.type.bytes(), &bytes) ? INT64_MAX : bytes;
}

Argument dense(halide_type_t type, std::initializer_list<int> extents) {
    return Argument(type, {}).as(extents);
}

uint8_t *no_host_memory() {
    alignas(uint64_t) static uint8_t never_used;
    return &never_used;
}

}  // namespace spillway::sparse
