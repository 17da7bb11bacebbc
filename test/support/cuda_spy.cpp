#include "support/cuda_spy.h"

#include <array>

#include <dlfcn.h>

#include "cuda/device/api.h"
#include "support/gpu_log.h"

namespace spillway::test {
namespace {

using namespace test::spying;

/** Local, so that Halide does not find it this way. */
void *driver_library() {
    static void *const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    return library;
}

template<typename... Args>
int call_driver(const char *name, Args... args) {
    return reinterpret_cast<int (*)(Args...)>(dlsym(driver_library(), name))(args...);
}

}  // namespace

std::string cuda_device_name() {
    std::array<char, 256> name{};
    if (driver_library() != nullptr && call_driver("cuInit", 0U) == 0) {
        call_driver("cuDeviceGetName", name.data(), int{name.size()}, 0);
    }
    return name.data();
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    if (static_cast<int64_t>(bytes) > faults().largest_buffer) {
        return cu::out_of_memory;
    }
    const int result = call_driver(__func__, address, faults().dry_run ? 1 : bytes);
    if (result == 0) {
        note_created(*address, static_cast<int64_t>(bytes));
    }
    return result;
}

int cuMemFree_v2(uint64_t address) {
    note_freed(address);
    return call_driver(__func__, address);
}

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t bytes) {
    note_copy();
    return faults().dry_run ? 0 : call_driver(__func__, to, from, bytes);
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
    return faults().dry_run ? 0 : call_driver(__func__, to, from, bytes, stream);
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t bytes) {
    note_copy();
    return call_driver(__func__, to, from, bytes);
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void **extra) {
    note_launch({int64_t{grid_x} * grid_y * grid_z, int64_t{block_x} * block_y * block_z, shared_bytes});
    if (faults().launches_fail || faults().dry_run) {
        return faults().launches_fail ? cu::launch_failed : 0;
    }
    return call_driver(__func__, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream,
                       arguments, extra);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace spillway::test
