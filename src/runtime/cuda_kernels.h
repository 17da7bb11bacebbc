#ifndef SPILLWAY_RUNTIME_CUDA_KERNELS_H
#define SPILLWAY_RUNTIME_CUDA_KERNELS_H

/** \file
 * Only a kernel's handle can say how many of its blocks are resident, or opt it in to large shared memory.
 * Halide keeps its handles to itself, so we load a pipeline's PTX again, once for a context. That needs no
 * hook in Halide's runtime, which would have to be in place before the process first used CUDA.
 */

#include <string>

#include "runtime/driver.h"

namespace spillway::runtime {

/** On each multiprocessor, given the kernel's registers; 0 if the driver won't say. */
int64_t cuda_resident_blocks(const Device &device, const Limits &limits, const CudaKernel &kernel,
                             const Request &request);

/** Returns why it failed, or else an empty string. */
std::string cuda_launch(const Device &device, const Limits &limits, const CudaKernel &kernel, const CudaShape &shape,
                        void **arguments);

}  // namespace spillway::runtime

#endif
