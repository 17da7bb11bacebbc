#include <algorithm>
#include <cstdlib>

#include "runtime/driver.h"

namespace spillway::runtime {
namespace {

// The few constants that we need from cuda.h, so that building takes no CUDA Toolkit.
constexpr int cu_max_threads_per_block = 1;
constexpr int cu_max_block_dim_x = 2;
constexpr int cu_max_block_dim_y = 3;
constexpr int cu_max_block_dim_z = 4;
constexpr int cu_max_shared_memory_per_block = 8;
constexpr int cu_max_registers_per_block = 12;
constexpr int cu_multiprocessor_count = 16;
constexpr int cu_l2_cache_size = 38;
constexpr int cu_max_threads_per_multiprocessor = 39;
constexpr int cu_max_shared_memory_per_multiprocessor = 81;
constexpr int cu_pointer_buffer_id = 7;

/** Positions in cuda_symbols. */
enum CuSymbol : size_t {
    CtxPushCurrent,
    CtxPopCurrent,
    CtxGetDevice,
    DeviceGetAttribute,
    MemAlloc,
    MemFree,
    PointerGetAttribute,
    StreamSynchronize,
    MemcpyDtoH,
};

/** Calls the driver with the device's context current, and returns whether it succeeded. */
template<typename... Args>
bool in_context(const Device &device, CuSymbol function, Args... args) {
    if (device.symbol<int(void *)>(CtxPushCurrent)(device.context) != 0) {
        return false;
    }
    const int result = device.symbol<int(Args...)>(function)(args...);
    void *popped = nullptr;
    device.symbol<int(void **)>(CtxPopCurrent)(&popped);
    return result == 0;
}

/** The threads whose registers fit, if each takes all that Halide's runtime lets the driver give it.
 * Registers are handed out eight at a time, and evenly to a multiprocessor's four schedulers. */
int64_t threads_that_fit(int64_t registers) {
    constexpr int64_t halides_cap = 64;
    constexpr int64_t hardware_cap = 256;
    constexpr int64_t four_warps = 128;
    const char *setting = std::getenv("HL_CUDA_JIT_MAX_REGISTERS");
    const int64_t cap = setting != nullptr ? std::strtol(setting, nullptr, 10) : halides_cap;
    const int64_t each = cap > 0 && cap < hardware_cap ? (cap + 7) / 8 * 8 : hardware_cap;
    return std::max<int64_t>(registers / each / four_warps, 1) * four_warps;
}

std::optional<Limits> cuda_limits(const Device &device) {
    int ordinal = 0;
    bool ok = in_context(device, CtxGetDevice, &ordinal);
    const auto attribute = [&](int name) {
        int value = 0;
        ok = ok && device.symbol<int(int *, int, int)>(DeviceGetAttribute)(&value, name, ordinal) == 0;
        return int64_t{value};
    };
    Limits limits;
    limits.compute_units = std::max<int64_t>(attribute(cu_multiprocessor_count), 1);
    limits.threads_per_unit = attribute(cu_max_threads_per_multiprocessor);
    limits.shared_per_unit = attribute(cu_max_shared_memory_per_multiprocessor);
    limits.shared_per_block = std::min(attribute(cu_max_shared_memory_per_block), cuda_shared_limit);
    limits.cache_bytes = attribute(cu_l2_cache_size);
    limits.max_threads =
        std::min(attribute(cu_max_threads_per_block), threads_that_fit(attribute(cu_max_registers_per_block)));
    limits.max_thread_extents = {attribute(cu_max_block_dim_x), attribute(cu_max_block_dim_y),
                                 attribute(cu_max_block_dim_z)};
    return ok ? std::optional(limits) : std::nullopt;
}

/** Unique within the process, and 0 for an address that is not allocated. */
uint64_t buffer_id(const Device &device, uint64_t address) {
    uint64_t id = 0;
    const int result =
        device.symbol<int(void *, int, uint64_t)>(PointerGetAttribute)(&id, cu_pointer_buffer_id, address);
    return result == 0 ? id : 0;
}

std::optional<Memory> cuda_allocate(const Device &device, int64_t bytes) {
    uint64_t address = 0;
    if (!in_context(device, MemAlloc, &address, static_cast<size_t>(bytes))) {
        return std::nullopt;
    }
    return Memory{address, buffer_id(device, address)};
}

/** Destroying a context frees its memory, and a new context can reuse both addresses. */
bool cuda_is_alive(const Device &device, const Memory &memory) {
    return buffer_id(device, memory.handle) == memory.identity;
}

void cuda_free(const Device &device, const Memory &memory) {
    if (cuda_is_alive(device, memory)) {
        in_context(device, MemFree, memory.handle);  // waits for kernels that still use it
    }
}

bool cuda_read(const Device &device, uint64_t handle, int64_t offset, int64_t bytes, void *to) {
    return in_context(device, StreamSynchronize, device.queue) &&
           in_context(device, MemcpyDtoH, to, handle + static_cast<uint64_t>(offset), static_cast<size_t>(bytes));
}

}  // namespace

const Driver cuda_driver = {cuda_limits, cuda_allocate, cuda_is_alive, cuda_free, cuda_read};

}  // namespace spillway::runtime
