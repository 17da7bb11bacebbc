#include "support/opencl_spy.h"

#include <algorithm>
#include <array>

#include <dlfcn.h>

namespace spillway::test {
namespace {

constexpr int32_t cl_mem_object_allocation_failure = -4;
constexpr int32_t cl_out_of_resources = -5;

using namespace spying;

/** Of the launch whose arguments this thread is setting. */
thread_local int64_t local_bytes = 0;

/** Once Halide has had to load the library itself, it no longer looks in the executable. */
[[maybe_unused]] const void *const library = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_GLOBAL);

template<typename Function>
Function *real(const char *name) {
    return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, name));
}

}  // namespace

bool has_opencl_device() {
    auto *get_platforms = real<int32_t(uint32_t, void **, uint32_t *)>("clGetPlatformIDs");
    auto *get_devices = real<int32_t(void *, uint64_t, uint32_t, void **, uint32_t *)>("clGetDeviceIDs");
    constexpr uint64_t cl_device_type_all = 0xFFFFFFFF;
    void *platform = nullptr;
    uint32_t platforms = 0;
    uint32_t devices = 0;
    return get_platforms != nullptr && get_platforms(1, &platform, &platforms) == 0 && platforms > 0 &&
           get_devices(platform, cl_device_type_all, 0, nullptr, &devices) == 0 && devices > 0;
}

std::string opencl_driver_name() {
    constexpr uint32_t cl_platform_version = 0x0901;
    void *platform = nullptr;
    std::array<char, 1024> version{};
    real<int32_t(uint32_t, void **, uint32_t *)>("clGetPlatformIDs")(1, &platform, nullptr);
    real<int32_t(void *, uint32_t, size_t, void *, size_t *)>("clGetPlatformInfo")(
        platform, cl_platform_version, version.size(), version.data(), nullptr);
    return version.data();
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int32_t *error) {
    const auto bytes = static_cast<int64_t>(size);
    if (bytes > faults().largest_buffer) {
        *error = cl_mem_object_allocation_failure;
        return nullptr;
    }
    constexpr uint64_t cl_mem_copy_host_ptr = 1 << 5;
    std::vector<uint8_t> initial;
    if (const std::optional<uint8_t> byte = faults().initial_byte; byte && host == nullptr) {
        initial.assign(size, *byte);
        host = initial.data();
        flags |= cl_mem_copy_host_ptr;
    }
    void *buffer =
        real<decltype(clCreateBuffer)>("clCreateBuffer")(context, flags, faults().dry_run ? 1 : size, host, error);
    if (buffer != nullptr) {
        note_created(reinterpret_cast<uintptr_t>(buffer), bytes);
    }
    return buffer;
}

int32_t clReleaseMemObject(void *buffer) {
    note_freed(reinterpret_cast<uintptr_t>(buffer));
    return real<decltype(clReleaseMemObject)>("clReleaseMemObject")(buffer);
}

int32_t clGetMemObjectInfo(void *buffer, uint32_t name, size_t size, void *value, size_t *written) {
    constexpr uint32_t cl_mem_size = 0x1102;
    const int32_t result = real<decltype(clGetMemObjectInfo)>("clGetMemObjectInfo")(buffer, name, size, value, written);
    const std::optional<int64_t> bytes = bytes_of(reinterpret_cast<uintptr_t>(buffer));
    if (name == cl_mem_size && value != nullptr && bytes) {
        *static_cast<size_t *>(value) = static_cast<size_t>(*bytes);
    }
    return result;
}

int32_t clEnqueueWriteBuffer(void *queue, void *buffer, uint32_t blocking, size_t offset, size_t size, const void *from,
                             uint32_t waits, const void *wait_list, void *event) {
    note_copy();
    return faults().dry_run ? 0
                            : real<decltype(clEnqueueWriteBuffer)>("clEnqueueWriteBuffer")(
                                  queue, buffer, blocking, offset, size, from, waits, wait_list, event);
}

int32_t clEnqueueReadBuffer(void *queue, void *buffer, uint32_t blocking, size_t offset, size_t size, void *to,
                            uint32_t waits, const void *wait_list, void *event) {
    note_copy();
    return real<decltype(clEnqueueReadBuffer)>("clEnqueueReadBuffer")(queue, buffer, blocking, offset, size, to, waits,
                                                                      wait_list, event);
}

int32_t clGetKernelWorkGroupInfo(void *kernel, void *device, uint32_t name, size_t size, void *value, size_t *written) {
    constexpr uint32_t cl_kernel_work_group_size = 0x11B0;
    const int32_t result = real<decltype(clGetKernelWorkGroupInfo)>("clGetKernelWorkGroupInfo")(kernel, device, name,
                                                                                                size, value, written);
    if (name == cl_kernel_work_group_size && value != nullptr) {
        size_t &threads = *static_cast<size_t *>(value);
        threads = std::min(threads, static_cast<size_t>(faults().kernel_threads));
        note_kernel_query();
    }
    return result;
}

int32_t clSetKernelArg(void *kernel, uint32_t index, size_t size, const void *value) {
    if (value == nullptr) {
        local_bytes = size > 1 ? static_cast<int64_t>(size) : 0;  // Halide passes 1 for none
    }
    return real<decltype(clSetKernelArg)>("clSetKernelArg")(kernel, index, size, value);
}

int32_t clEnqueueNDRangeKernel(void *queue, void *kernel, uint32_t dims, const size_t *offset, const size_t *global,
                               const size_t *local, uint32_t waits, const void *wait_list, void *event) {
    GpuLaunch launch{1, 1, local_bytes};
    for (uint32_t d = 0; d < dims; d++) {
        launch.blocks *= static_cast<int64_t>(global[d] / std::max<size_t>(local[d], 1));
        launch.threads *= static_cast<int64_t>(local[d]);
    }
    note_launch(launch);
    if (faults().launches_fail || faults().dry_run) {
        return faults().launches_fail ? cl_out_of_resources : 0;
    }
    return real<decltype(clEnqueueNDRangeKernel)>("clEnqueueNDRangeKernel")(queue, kernel, dims, offset, global, local,
                                                                            waits, wait_list, event);
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace spillway::test
