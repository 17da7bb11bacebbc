#ifndef SPILLWAY_SPARSE_KERNELS_H
#define SPILLWAY_SPARSE_KERNELS_H

/** \file
 * The prebuilt kernels, which generators/Kernels.cmake lists, and the Halide runtime under them.
 */

#include <array>
#include <vector>

#include <spillway/sparse/layer.h>

#include "sparse/kernel_shape.h"
#include "sparse/storage.h"

namespace spillway::sparse {

/** Each takes the inputs and then the output of the generator of that name. */
enum class Kind { Product, Dots, Gather, Combine, GradRelu, GradBias };

enum class BackEnd { Baseline, Avx2, Avx512, OpenCL, Cuda };

struct Kernel {
    int (*function)(void **arguments);
    Kind kind;
    BackEnd back_end;
    Type type;
    Variant variant;
    Block block;
};

/** For the CPU, the best that it has and that SPILLWAY_CPU allows. Throws if a GPU's driver is missing. */
BackEnd open_back_end(Device device);

Processor processor_of(BackEnd back_end);

std::vector<const Kernel *> find_kernels(Kind kind, BackEnd back_end, Type type);

/** For the kinds that have one kernel for each type and device. */
const Kernel &find_kernel(Kind kind, BackEnd back_end, Type type);

/** Null for a CPU. */
const halide_device_interface_t *device_interface(BackEnd back_end);

/** Allocates a buffer on a GPU, and returns its cl_mem or CUdeviceptr. */
uint64_t allocate_on_device(RawBuffer &buffer, BackEnd back_end);

void wait_for_device(BackEnd back_end);

int thread_count();

/** While it lives, this thread's kernels use no other thread if `threads` is 1. */
class ThreadLimit {
public:
    explicit ThreadLimit(int threads);
    ThreadLimit(const ThreadLimit &) = delete;
    ThreadLimit &operator=(const ThreadLimit &) = delete;
    ~ThreadLimit();
};

/** Throws, with Halide's message, unless a kernel returned success. */
void check_result(int code);

inline void *as_argument(halide_buffer_t *&buffer) {
    return buffer;
}
inline void *as_argument(int &value) {
    return &value;
}
inline void *as_argument(bool &value) {
    return &value;
}
inline void *as_argument(float &value) {
    return &value;
}

template<typename... Arguments>
void run_kernel(const Kernel &kernel, Arguments... arguments) {
    std::array<void *, sizeof...(Arguments)> pointers = {as_argument(arguments)...};
    check_result(kernel.function(pointers.data()));
}

}  // namespace spillway::sparse

#endif
