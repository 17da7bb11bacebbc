#ifndef SPILLWAY_RUNTIME_OPENCL_KERNELS_H
#define SPILLWAY_RUNTIME_OPENCL_KERNELS_H

/** \file
 * An OpenCL kernel that takes many registers is allowed fewer threads than its device's limit. Only
 * the built kernel can say how many, and Halide keeps its own to itself, so we build the program again.
 */

#include <string_view>

#include "runtime/driver.h"

namespace spillway::runtime {

/** What we take any kernel to be allowed, unasked. A GPU's threads can have up to four times the
 * registers that a full block leaves each. */
inline int64_t threads_whatever_the_registers(const Limits &limits) {
    return (limits.max_threads + 3) / 4;
}

struct Program {
    std::string_view source;
    const char *build_options;
    void *const *symbols;  // opencl_program_symbols
};

/** What ask_kernels has answered for this identity, if it has. */
std::optional<int64_t> known_kernel_threads(const Device &device, int64_t identity);

/** The fewest threads that any kernel of the launch is allowed, or `otherwise` if the driver won't
 * say. A program is built once for a device. */
int64_t ask_kernels(const Device &device, int64_t identity, const char *launch, const Program &program,
                    int64_t otherwise);

}  // namespace spillway::runtime

#endif
