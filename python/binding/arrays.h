#ifndef SPILLWAY_PYTHON_ARRAYS_H
#define SPILLWAY_PYTHON_ARRAYS_H

/** \file
 * Views of arrays that come by DLPack. None of these needs the GIL, and what is amiss throws sparse::Error.
 */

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

/** As a Context takes it: -1 unless the array is on CUDA. */
int cuda_device_of(const Input &array);

}  // namespace spillway::python

#endif
