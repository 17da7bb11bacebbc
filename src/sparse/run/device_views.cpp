// Tensors and matrices over a caller's memory on a GPU.

#include "sparse/data/contents.h"
#include "sparse/run/gpus.h"

namespace spillway::sparse {
namespace {

/** Null if the view is empty, and so needs no memory. */
const Gpu *home_of(const DeviceMemory &memory, const Argument &shape) {
    if (memory.device == Device::Cpu) {
        throw Error("a device's view must be of CUDA's or OpenCL's memory; use `view` for the host's");
    }
    if (shape.span_bytes() == 0) {
        return nullptr;
    }
    check_address(shape, memory.handle);
    return &(memory.device == Device::Cuda ? cuda_home_of : opencl_home_of)(memory.handle, shape.span_bytes());
}

}  // namespace

Tensor Tensor::device_view(DeviceMemory memory, Type type, int batch, int features, int64_t sample_stride,
                           int64_t feature_stride) {
    const Argument shape = checked_shape(type, batch, features, sample_stride, feature_stride);
    const Gpu *home = home_of(memory, shape);
    return home != nullptr ? Internals::make_tensor(type, shape, *home, memory.handle) : Tensor(batch, features, type);
}

Matrix Matrix::device_view(const Pattern &pattern, DeviceMemory values) {
    const Gpu *home = home_of(values, Contents::shape_over(pattern, nullptr));
    return home != nullptr ? Matrix(std::make_shared<Contents>(pattern, nullptr, *home, values.handle))
                           : Matrix(pattern);
}

}  // namespace spillway::sparse
