#include "arrays.h"

#include <algorithm>
#include <string>

namespace spillway::python {
namespace {

using nanobind::dlpack::dtype_code;
using sparse::Error;
using sparse::Type;

Type type_of(nanobind::dlpack::dtype dtype) {
    const auto is = [&](dtype_code code, uint8_t bits) {
        return dtype == nanobind::dlpack::dtype{static_cast<uint8_t>(code), bits, 1};
    };
    if (is(dtype_code::Float, 32)) {
        return Type::Float32;
    }
    if (is(dtype_code::Float, 16)) {
        return Type::Float16;
    }
    return is(dtype_code::Bfloat, 16) ? Type::BFloat16 : throw Error("an array must be float32, float16 or bfloat16");
}

template<typename Array>
bool is_on_cuda(const Array &array) {
    const int device = array.device_type();
    if (device != nanobind::device::cpu::value && device != nanobind::device::cuda_host::value &&
        device != nanobind::device::cuda::value) {
        throw Error("an array must be on the CPU or on CUDA");
    }
    return device == nanobind::device::cuda::value;
}

sparse::DeviceMemory on_cuda(const void *data) {
    return {sparse::Device::Cuda, reinterpret_cast<uintptr_t>(data)};
}

template<typename Array>
sparse::Tensor any_tensor_over(const Array &array) {
    if (array.ndim() == 0) {
        throw Error("an array needs a dimension for its features");
    }
    const size_t last = array.ndim() - 1;
    size_t samples = 1;
    int64_t sample_stride = 1;
    // Frameworks leave anything in a stride that is never used.
    for (size_t d = last; d-- > 0; samples *= array.shape(d)) {
        if (array.shape(d) > 1 && array.size() > 0) {
            sample_stride = samples == 1 ? array.stride(d) : sample_stride;
            if (array.stride(d) != sample_stride * static_cast<int64_t>(samples)) {
                throw Error("an array's samples must be evenly spaced");
            }
        }
    }
    if (std::max(samples, array.shape(last)) > INT32_MAX) {
        throw Error("an array must have under 2^31 samples, and as few features");
    }
    const auto batch = static_cast<int>(samples);
    const auto features = static_cast<int>(array.shape(last));
    const Type type = type_of(array.dtype());
    const int64_t feature_stride = features > 1 ? array.stride(last) : 1;
    return is_on_cuda(array) ? sparse::Tensor::device_view(on_cuda(array.data()), type, batch, features, sample_stride,
                                                           feature_stride)
                             : sparse::Tensor::view(array.data(), type, batch, features, sample_stride, feature_stride);
}

template<typename Value, typename Array>
sparse::Matrix any_matrix_over(const sparse::Pattern &pattern, const Array &values) {
    if (values.ndim() != 1 || values.size() != pattern.indices().size()) {
        throw Error("the pattern has " + std::to_string(pattern.nonzeros()) + " entries, but there are " +
                    std::to_string(values.size()) + " values");
    }
    if (type_of(values.dtype()) != Type::Float32 || (values.size() > 1 && values.stride(0) != 1)) {
        throw Error("a matrix's values must be float32, and adjacent");
    }
    return is_on_cuda(values) ? sparse::Matrix::device_view(pattern, on_cuda(values.data()))
                              : sparse::Matrix::view(pattern, static_cast<Value *>(values.data()));
}

}  // namespace

sparse::Tensor tensor_over(const Input &array) {
    return any_tensor_over(array);
}

sparse::Tensor tensor_over(const Output &array) {
    return any_tensor_over(array);
}

sparse::Matrix matrix_over(const sparse::Pattern &pattern, const Input &values) {
    return any_matrix_over<const float>(pattern, values);
}

sparse::Matrix matrix_over(const sparse::Pattern &pattern, const Output &values) {
    return any_matrix_over<float>(pattern, values);
}

uint64_t address_of_indices(const Input &array, size_t count, int cuda_device) {
    if (array.dtype() != nanobind::dtype<int32_t>() || array.ndim() != 1 || array.size() != count ||
        (count > 1 && array.stride(0) != 1)) {
        throw Error("crow_indices and col_indices must be int32, with one dimension");
    }
    if (count > 0 && (is_on_cuda(array) ? array.device_id() : -1) != cuda_device) {
        throw Error("crow_indices and col_indices must be on the input's device");
    }
    return reinterpret_cast<uintptr_t>(array.data());
}

}  // namespace spillway::python
