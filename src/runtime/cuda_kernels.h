#ifndef SPILLWAY_RUNTIME_CUDA_KERNELS_H
#define SPILLWAY_RUNTIME_CUDA_KERNELS_H

/** \file
 * Loads and launches the CUDA kernels of enabled pipelines. Halide's runtime would cap their registers at 64 and their
 * shared memory at 48 KB, and keeps to itself the handles that can say how many blocks are resident.
 *
 * A module is loaded once for a context, and lasts as long as the context does, since a graph may hold its kernels.
 */

#include <string>

#include "runtime/driver.h"

namespace spillway::runtime {

/** How many of the kernel's blocks fit on a multiprocessor, given its registers; 0 if the driver won't say. */
int64_t cuda_resident_blocks(const DeviceQueue &device, const Limits &limits, const CudaKernel &kernel,
                             const PoolRequest &request);

/** Returns why it failed, or else an empty string. */
std::string cuda_launch(const DeviceQueue &device, const Limits &limits, const CudaKernel &kernel,
                        const CudaShape &shape, void **arguments);

}  // namespace spillway::runtime

#endif
