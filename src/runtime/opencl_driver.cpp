#include <algorithm>
#include <vector>

#include "runtime/opencl.h"
#include "runtime/shared_memory.h"

namespace spillway::runtime {
namespace {

// The few constants that we need from CL/cl.h, so that building takes no OpenCL SDK.
constexpr uint32_t cl_device_type = 0x1000;
constexpr uint32_t cl_device_max_compute_units = 0x1002;
constexpr uint32_t cl_device_max_work_group_size = 0x1004;
constexpr uint32_t cl_device_max_work_item_sizes = 0x1005;
constexpr uint32_t cl_device_max_mem_alloc_size = 0x1010;
constexpr uint32_t cl_device_global_mem_cache_size = 0x101E;
constexpr uint32_t cl_device_local_mem_size = 0x1023;
constexpr uint32_t cl_device_name = 0x102B;
constexpr uint64_t cl_device_type_cpu = 1U << 1U;
constexpr uint64_t cl_mem_read_write = 1U << 0U;
constexpr uint64_t cl_mem_copy_host_ptr = 1U << 5U;

/** OpenCL can't say what a GPU's compute unit holds. Its local size is a work-group's, and NVIDIA and AMD
 * give the first level's cache. So a unit is taken to have at least what those of recent GPUs do. */
void assume_a_recent_gpu(Limits &limits) {
    constexpr int64_t shared_per_unit = 128 << 10;
    constexpr int64_t cache_per_unit = 256 << 10;
    limits.threads_per_unit = 2048;
    limits.shared_per_unit = std::max(limits.shared_per_block, shared_per_unit);
    limits.cache_bytes = std::max(limits.cache_bytes, limits.compute_units * cache_per_unit);
    limits.spare_shared = opencl_spare_shared;
}

std::optional<Limits> opencl_limits(const DeviceQueue &device) {
    void *id = device_id(device);
    size_t threads = 0;
    std::array<size_t, 16> extents{};  // a device may have more than three dimensions
    uint64_t type = 0;
    uint32_t units = 0;
    Limits limits;
    if (id == nullptr || !get_info(device, GetDeviceInfo, id, cl_device_max_work_group_size, threads) ||
        !get_info(device, GetDeviceInfo, id, cl_device_max_work_item_sizes, extents) ||
        !get_info(device, GetDeviceInfo, id, cl_device_type, type) ||
        !get_info(device, GetDeviceInfo, id, cl_device_max_compute_units, units) ||
        !get_info(device, GetDeviceInfo, id, cl_device_local_mem_size, limits.shared_per_block) ||
        !get_info(device, GetDeviceInfo, id, cl_device_global_mem_cache_size, limits.cache_bytes) ||
        !get_info(device, GetDeviceInfo, id, cl_device_max_mem_alloc_size, limits.max_allocation)) {
        return std::nullopt;
    }
    limits.compute_units = std::max<int64_t>(units, 1);
    limits.shared_per_unit = limits.shared_per_block;
    if ((type & cl_device_type_cpu) == 0) {
        assume_a_recent_gpu(limits);
    }
    limits.max_threads = static_cast<int64_t>(threads);
    std::copy_n(extents.begin(), limits.max_thread_extents.size(), limits.max_thread_extents.begin());
    return limits;
}

/** `contents` may be null. */
std::optional<Memory> create_buffer(const DeviceQueue &device, int64_t bytes, void *contents) {
    const uint64_t flags = cl_mem_read_write | (contents != nullptr ? cl_mem_copy_host_ptr : 0);
    int32_t error = 0;
    void *memory = device.symbol<void *(void *, uint64_t, size_t, void *, int32_t *)>(CreateBuffer)(
        device.context, flags, static_cast<size_t>(bytes), contents, &error);
    if (error != 0 || memory == nullptr) {
        return std::nullopt;
    }
    return Memory{reinterpret_cast<uintptr_t>(memory)};
}

std::optional<Memory> opencl_allocate(const DeviceQueue &device, int64_t bytes) {
    return create_buffer(device, bytes, nullptr);
}

std::optional<Memory> opencl_allocate_zeroed(const DeviceQueue &device, int64_t bytes) {
    return create_buffer(device, bytes, std::vector<char>(static_cast<size_t>(bytes)).data());
}

/** A cl_mem keeps its context alive. */
bool opencl_is_alive(const DeviceQueue & /*device*/, const Memory & /*memory*/) {
    return true;
}

void opencl_free(const DeviceQueue &device, const Memory &memory) {
    device.symbol<int32_t(void *)>(ReleaseMemObject)(as_pointer(memory.handle));
}

bool opencl_read(const DeviceQueue &device, uint64_t handle, int64_t offset, int64_t bytes, void *to) {
    using Read = int32_t(void *, void *, uint32_t, size_t, size_t, void *, uint32_t, const void *, void *);
    const uint32_t blocking = 1;
    return device.symbol<Read>(EnqueueReadBuffer)(device.queue, as_pointer(handle), blocking,
                                                  static_cast<size_t>(offset), static_cast<size_t>(bytes), to, 0,
                                                  nullptr, nullptr) == 0;
}

void opencl_finish(const DeviceQueue &device) {
    device.symbol<int32_t(void *)>(Finish)(device.queue);
}

std::string opencl_name(const DeviceQueue &device) {
    std::array<char, 1024> name{};
    get_info(device, GetDeviceInfo, device_id(device), cl_device_name, name);
    return std::string("OpenCL on ") + name.data();
}

}  // namespace

const Driver opencl_driver = {opencl_limits, opencl_allocate, opencl_allocate_zeroed, opencl_is_alive, need_not_wait,
                              opencl_free,   opencl_read,     opencl_finish,          opencl_name};

}  // namespace spillway::runtime
