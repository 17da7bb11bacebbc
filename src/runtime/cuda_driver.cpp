#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/cuda.h"
#include "runtime/shared_memory.h"

namespace spillway::runtime {
namespace {

constexpr int cu_max_threads_per_block = 1;
constexpr int cu_max_block_dim_x = 2;
constexpr int cu_max_block_dim_y = 3;
constexpr int cu_max_block_dim_z = 4;
constexpr int cu_max_shared_memory_per_block = 8;
constexpr int cu_multiprocessor_count = 16;
constexpr int cu_l2_cache_size = 38;
constexpr int cu_max_threads_per_multiprocessor = 39;
constexpr int cu_max_shared_memory_per_multiprocessor = 81;
constexpr int cu_max_shared_memory_per_block_optin = 97;
constexpr int cu_pointer_buffer_id = 7;

std::optional<Limits> ask_for_limits(int ordinal) {
    bool ok = true;
    const auto attribute = [&](int name) {
        int value = 0;
        ok = ok && call_cuda(Cu::DeviceGetAttribute, &value, name, ordinal) == 0;
        return int64_t{value};
    };
    Limits limits;
    limits.compute_units = std::max<int64_t>(attribute(cu_multiprocessor_count), 1);
    limits.threads_per_unit = attribute(cu_max_threads_per_multiprocessor);
    limits.shared_per_unit = attribute(cu_max_shared_memory_per_multiprocessor);
    limits.shared_per_block = std::min(attribute(cu_max_shared_memory_per_block), cuda_shared_limit);
    limits.large_shared_per_block = attribute(cu_max_shared_memory_per_block_optin);
    limits.cache_bytes = attribute(cu_l2_cache_size);
    limits.max_threads = attribute(cu_max_threads_per_block);
    limits.max_thread_extents = {attribute(cu_max_block_dim_x), attribute(cu_max_block_dim_y),
                                 attribute(cu_max_block_dim_z)};
    return ok ? std::optional(limits) : std::nullopt;
}

std::optional<Limits> cuda_limits(const DeviceQueue &device) {
    static std::mutex mutex;
    // Never destroyed, since pipelines may run during exit.
    static auto *const by_ordinal = new std::map<int, std::optional<Limits>>;
    const CudaScope scope(device.context);
    int ordinal = 0;
    if (call_cuda(Cu::CtxGetDevice, &ordinal) != 0) {
        return std::nullopt;
    }
    const std::lock_guard lock(mutex);
    std::optional<Limits> &known = (*by_ordinal)[ordinal];
    return known = known ? known : ask_for_limits(ordinal);
}

/** Unique within the process, and 0 for an address that is not allocated. */
uint64_t buffer_id(uint64_t address) {
    uint64_t id = 0;
    return call_cuda(Cu::PointerGetAttribute, &id, cu_pointer_buffer_id, address) == 0 ? id : 0;
}

std::optional<Memory> cuda_allocate(const DeviceQueue &device, int64_t bytes) {
    const CudaScope scope(device.context);
    uint64_t address = 0;
    if (call_cuda(Cu::MemAlloc, &address, static_cast<size_t>(bytes)) != 0) {
        return std::nullopt;
    }
    return Memory{address, buffer_id(address)};
}

std::optional<Memory> cuda_allocate_zeroed(const DeviceQueue &device, int64_t bytes) {
    const CudaScope scope(device.context);
    std::optional<Memory> memory = cuda_allocate(device, bytes);
    // The driver has staged pageable memory by the time that it returns.
    const std::vector<char> zeros(static_cast<size_t>(bytes));
    if (memory && call_cuda(Cu::MemcpyHtoDAsync, memory->handle, zeros.data(), zeros.size(), device.queue) != 0) {
        call_cuda(Cu::MemFree, memory->handle);
        memory.reset();
    }
    return memory;
}

/** Destroying a context frees its memory, and a new context can reuse both addresses. */
bool cuda_is_alive(const DeviceQueue & /*device*/, const Memory &memory) {
    return buffer_id(memory.handle) == memory.identity;
}

/** cuMemFree only may wait. */
void cuda_wait(const DeviceQueue &device, const Memory &memory) {
    if (cuda_is_alive(device, memory)) {
        const CudaScope scope(device.context);
        memory.last_use.finish(device);
    }
}

void cuda_free(const DeviceQueue &device, const Memory &memory) {
    if (cuda_is_alive(device, memory)) {
        const CudaScope scope(device.context);
        memory.last_use.discard();
        call_cuda(Cu::MemFree, memory.handle);
    }
}

bool cuda_read(const DeviceQueue &device, uint64_t handle, int64_t offset, int64_t bytes, void *to) {
    const CudaScope scope(device.context);
    return call_cuda(Cu::StreamSynchronize, device.queue) == 0 &&
           call_cuda(Cu::MemcpyDtoH, to, handle + static_cast<uint64_t>(offset), static_cast<size_t>(bytes)) == 0;
}

void cuda_finish(const DeviceQueue &device) {
    const CudaScope scope(device.context);
    call_cuda(Cu::StreamSynchronize, device.queue);
}

std::string cuda_name(const DeviceQueue &device) {
    const CudaScope scope(device.context);
    int ordinal = 0;
    std::array<char, 256> name{};
    call_cuda(Cu::CtxGetDevice, &ordinal);
    call_cuda(Cu::DeviceGetName, name.data(), int{name.size()} - 1, ordinal);
    return name.data();
}

}  // namespace

const Driver cuda_driver = {cuda_limits, cuda_allocate, cuda_allocate_zeroed, cuda_is_alive, cuda_wait,
                            cuda_free,   cuda_read,     cuda_finish,          cuda_name};

}  // namespace spillway::runtime
