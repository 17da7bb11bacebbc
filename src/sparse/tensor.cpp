#include <spillway/sparse/tensor.h>

#include <array>
#include <string>

#include "support/half.h"
#include "sparse/storage.h"

namespace spillway::sparse {
namespace {

using Shape = std::array<halide_dimension_t, 2>;

Shape checked_shape(int batch, int features, int64_t sample_stride, int64_t feature_stride) {
    if (batch < 0 || features < 0) {
        throw Error("a tensor can't be " + std::to_string(batch) + " by " + std::to_string(features));
    }
    for (const int64_t stride : {sample_stride, feature_stride}) {
        if (stride < 0 || stride > INT32_MAX) {
            throw Error("a stride must be from 0 to 2147483647, not " + std::to_string(stride));
        }
    }
    // The stride of a single sample or feature is never used, and 1 lets the passes take a fast path.
    return {halide_dimension_t(0, batch, batch == 1 ? 1 : static_cast<int32_t>(sample_stride)),
            halide_dimension_t(0, features, features == 1 ? 1 : static_cast<int32_t>(feature_stride))};
}

/** Calls `visit` with each element's position in memory and in batch-major order. */
template<typename Visit>
void for_each_position(const RawBuffer &buffer, Visit visit) {
    size_t position = 0;
    for (int64_t sample = 0; sample < buffer.dim(0).extent(); sample++) {
        for (int64_t feature = 0; feature < buffer.dim(1).extent(); feature++) {
            visit(sample * buffer.dim(0).stride() + feature * buffer.dim(1).stride(), position++);
        }
    }
}

}  // namespace

Tensor::Tensor(std::shared_ptr<Contents> shared) : contents(std::move(shared)) {}

Tensor::Tensor(int batch, int features, Type type, Layout layout) {
    const Shape shape = layout == Layout::BatchMajor ? checked_shape(batch, features, features, 1)
                                                     : checked_shape(batch, features, 1, batch);
    RawBuffer buffer(storage_type(type), nullptr, 2, shape.data());
    if (batch > 0 && features > 0) {
        allocate_zeros(buffer);
    }
    contents = std::make_shared<Contents>(Contents{type, std::move(buffer), false, true});
}

Tensor Tensor::view(void *data, Type type, int batch, int features, int64_t sample_stride, int64_t feature_stride) {
    const Shape shape = checked_shape(batch, features, sample_stride, feature_stride);
    if (data == nullptr && batch > 0 && features > 0) {
        throw Error("a view needs memory, but its pointer is null");
    }
    if (reinterpret_cast<uintptr_t>(data) % static_cast<uintptr_t>(storage_type(type).bytes()) != 0) {
        throw Error("a view's memory must be aligned to its type");
    }
    return Tensor(
        std::make_shared<Contents>(Contents{type, RawBuffer(storage_type(type), data, 2, shape.data()), true, true}));
}

Tensor Tensor::view(const void *data, Type type, int batch, int features, int64_t sample_stride,
                    int64_t feature_stride) {
    const Tensor tensor = view(const_cast<void *>(data), type, batch, features, sample_stride, feature_stride);
    tensor.contents->is_writable = false;
    return tensor;
}

int Tensor::batch() const {
    return contents->buffer.dim(0).extent();
}

int Tensor::features() const {
    return contents->buffer.dim(1).extent();
}

Type Tensor::type() const {
    return contents->type;
}

std::vector<float> Tensor::values() const {
    RawBuffer &buffer = contents->buffer;
    bring_to_host(buffer);
    std::vector<float> copy(buffer.number_of_elements());
    if (type() == Type::Float32) {
        const auto *data = static_cast<const float *>(buffer.data());
        for_each_position(buffer, [&](int64_t from, size_t to) { copy[to] = data[from]; });
    } else {
        const auto *data = static_cast<const uint16_t *>(buffer.data());
        const auto widen = type() == Type::Float16 ? from_float16 : from_bfloat16;
        for_each_position(buffer, [&](int64_t from, size_t to) { copy[to] = widen(data[from]); });
    }
    return copy;
}

void Tensor::assign(const std::vector<float> &values) {
    RawBuffer &buffer = contents->buffer;
    if (!contents->is_writable) {
        throw Error("a view of const memory can't be assigned to");
    }
    if (values.size() != buffer.number_of_elements()) {
        throw Error("a tensor of " + std::to_string(batch()) + " by " + std::to_string(features()) + " can't take " +
                    std::to_string(values.size()) + " values");
    }
    buffer.set_device_dirty(false);
    buffer.set_host_dirty();
    if (type() == Type::Float32) {
        auto *data = static_cast<float *>(buffer.data());
        for_each_position(buffer, [&](int64_t to, size_t from) { data[to] = values[from]; });
    } else {
        auto *data = static_cast<uint16_t *>(buffer.data());
        const auto narrow = type() == Type::Float16 ? to_float16 : to_bfloat16;
        for_each_position(buffer, [&](int64_t to, size_t from) { data[to] = narrow(values[from]); });
    }
}

}  // namespace spillway::sparse
