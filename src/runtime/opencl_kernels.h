#ifndef SPILLWAY_RUNTIME_OPENCL_KERNELS_H
#define SPILLWAY_RUNTIME_OPENCL_KERNELS_H

/** \file
 * An OpenCL kernel that takes many registers is allowed fewer threads than its device's limit. Only
 * the built kernel can say how many, and Halide keeps its own to itself, so we build the program again.
 */

#include "runtime/driver.h"

namespace spillway::runtime {

/** What we take any kernel to be allowed, unasked. A GPU's threads can have up to four times the
 * registers that a full block leaves each. */
inline int64_t threads_whatever_the_registers(const Limits &limits) {
    return (limits.max_threads + 3) / 4;
}

/** The fewest threads that any kernel of the launch is allowed; empty if the driver won't say. A program
 * is built once for a device, and read once for an `identity`. */
std::optional<int64_t> kernel_threads(const DeviceQueue &device, int64_t identity, const char *launch,
                                      const Program &program);

}  // namespace spillway::runtime

#endif
