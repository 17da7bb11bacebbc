#include <spillway/sparse/tensor.h>

#include <string>

#include "sparse/data/contents.h"
#include "support/half.h"

namespace spillway::sparse {
namespace {

/** Calls `visit` with each element's position in memory and in batch-major order. */
template<typename Visit>
void for_each_position(const Argument &array, Visit visit) {
    size_t position = 0;
    for (int64_t sample = 0; sample < array.dim[0].extent; sample++) {
        for (int64_t feature = 0; feature < array.dim[1].extent; feature++) {
            visit(sample * array.dim[0].stride + feature * array.dim[1].stride, position++);
        }
    }
}

size_t count_of(const Tensor &tensor) {
    return static_cast<size_t>(tensor.batch()) * static_cast<size_t>(tensor.features());
}

Tensor host_view(const void *data, Type type, Argument shape, bool is_writable) {
    check_address(shape, reinterpret_cast<uintptr_t>(data));
    shape.buffer.host = static_cast<uint8_t *>(const_cast<void *>(data));
    return Internals::make_tensor(type, shape, Storage::Owner::CallerOnHost, is_writable);
}

}  // namespace

Argument checked_shape(Type type, int batch, int features, int64_t sample_stride, int64_t feature_stride) {
    if (batch < 0 || features < 0) {
        throw Error("a tensor can't be " + std::to_string(batch) + " by " + std::to_string(features));
    }
    for (const int64_t stride : {sample_stride, feature_stride}) {
        if (stride < 0 || stride > INT32_MAX) {
            throw Error("a stride must be from 0 to 2147483647, not " + std::to_string(stride));
        }
    }
    // The stride of a single sample or feature is never used, and 1 lets the passes take a fast path.
    return {storage_type(type),
            {{0, batch, batch == 1 ? 1 : static_cast<int32_t>(sample_stride)},
             {0, features, features == 1 ? 1 : static_cast<int32_t>(feature_stride)}}};
}

void check_address(const Argument &shape, uint64_t address) {
    if (address == 0 && shape.span_bytes() > 0) {
        throw Error("a view needs memory, but its pointer is null");
    }
    if (address % static_cast<uint64_t>(shape.buffer.type.bytes()) != 0) {
        throw Error("a view's memory must be aligned to its type");
    }
}

Tensor::Tensor(std::shared_ptr<Contents> shared) : contents(std::move(shared)) {}

Tensor::Tensor(int batch, int features, Type type, Layout layout)
    : contents(std::make_shared<Contents>(type, layout == Layout::BatchMajor
                                                    ? checked_shape(type, batch, features, features, 1)
                                                    : checked_shape(type, batch, features, 1, batch))) {}

Tensor Tensor::view(void *data, Type type, int batch, int features, int64_t sample_stride, int64_t feature_stride) {
    return host_view(data, type, checked_shape(type, batch, features, sample_stride, feature_stride), true);
}

Tensor Tensor::view(const void *data, Type type, int batch, int features, int64_t sample_stride,
                    int64_t feature_stride) {
    return host_view(data, type, checked_shape(type, batch, features, sample_stride, feature_stride), false);
}

int Tensor::batch() const {
    return contents->storage.shape().dim[0].extent;
}

int Tensor::features() const {
    return contents->storage.shape().dim[1].extent;
}

Type Tensor::type() const {
    return contents->type;
}

std::vector<float> Tensor::values() const {
    const Argument array = contents->storage.to_read();
    std::vector<float> copy(count_of(*this));
    if (type() == Type::Float32) {
        const auto *data = reinterpret_cast<const float *>(array.buffer.host);
        for_each_position(array, [&](int64_t from, size_t to) { copy[to] = data[from]; });
    } else {
        const auto *data = reinterpret_cast<const uint16_t *>(array.buffer.host);
        const auto widen = type() == Type::Float16 ? from_float16 : from_bfloat16;
        for_each_position(array, [&](int64_t from, size_t to) { copy[to] = widen(data[from]); });
    }
    return copy;
}

void Tensor::assign(const std::vector<float> &values) {
    if (!contents->storage.is_writable) {
        throw Error("a view of const memory can't be assigned to");
    }
    if (values.size() != count_of(*this)) {
        throw Error("a tensor of " + std::to_string(batch()) + " by " + std::to_string(features()) + " can't take " +
                    std::to_string(values.size()) + " values");
    }
    const Argument array = contents->storage.to_write({}, Write::Replace);
    if (type() == Type::Float32) {
        auto *data = reinterpret_cast<float *>(array.buffer.host);
        for_each_position(array, [&](int64_t to, size_t from) { data[to] = values[from]; });
    } else {
        auto *data = reinterpret_cast<uint16_t *>(array.buffer.host);
        const auto narrow = type() == Type::Float16 ? to_float16 : to_bfloat16;
        for_each_position(array, [&](int64_t to, size_t from) { data[to] = narrow(values[from]); });
    }
    contents->storage.written({});
}

}  // namespace spillway::sparse
