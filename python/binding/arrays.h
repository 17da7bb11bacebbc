#ifndef SPILLWAY_PYTHON_ARRAYS_H
#define SPILLWAY_PYTHON_ARRAYS_H

/** \file
 * Views of arrays that come by DLPack. None of these needs the GIL, and what is amiss throws sparse::Error.
 */

#include <memory>
#include <vector>

#include <nanobind/ndarray.h>

#include <spillway/sparse/layer.h>

namespace spillway::python {

using Input = nanobind::ndarray<nanobind::ro>;
using Output = nanobind::ndarray<>;
using Indices = nanobind::ndarray<const int32_t, nanobind::ndim<1>, nanobind::c_contig, nanobind::device::cpu>;

/** Of shape [..., features]. */
// @{
sparse::Tensor tensor_over(const Input &array);
sparse::Tensor tensor_over(const Output &array);
// @}

/** Of a float32 for each entry. */
// @{
sparse::Matrix matrix_over(const sparse::Pattern &pattern, const Input &values);
sparse::Matrix matrix_over(const sparse::Pattern &pattern, const Output &values);
// @}

template<typename Value>
nanobind::ndarray<nanobind::numpy, Value> to_numpy(std::vector<Value> values) {
    const size_t size = values.size();
    auto kept = std::make_unique<std::vector<Value>>(std::move(values));
    const nanobind::capsule owner(kept.get(),
                                  [](void *held) noexcept { delete static_cast<std::vector<Value> *>(held); });
    return {kept.release()->data(), {size}, owner};
}

/** Of `count` adjacent int32, on that CUDA device, or for -1, on the host. */
uint64_t address_of_indices(const Input &array, size_t count, int cuda_device);

/** As a Context takes it: -1 unless the array is on CUDA. */
template<typename Array>
int cuda_device_of(const Array &array) {
    return array.device_type() == nanobind::device::cuda::value ? array.device_id() : -1;
}

}  // namespace spillway::python

#endif
