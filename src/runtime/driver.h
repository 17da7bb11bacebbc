#ifndef SPILLWAY_RUNTIME_DRIVER_H
#define SPILLWAY_RUNTIME_DRIVER_H

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <spillway/runtime.h>

#include "runtime/abi.h"
#include "runtime/cuda_streams.h"
#include "runtime/slots.h"

namespace spillway::runtime {

/** Where a launch runs. Work on one queue runs in order, so the next launch on it can reuse a pool
 * as soon as this one is enqueued. */
struct DeviceQueue {
    Api api = Api::Host;
    void *context = nullptr;
    void *queue = nullptr;
    /** On CUDA, what tells apart the queues behind one handle: a thread, or a capture. */
    uint64_t owner = 0;
    void *graph = nullptr;  // that the queue is being captured into
    std::array<void *, opencl_symbols.size()> symbols{};
    /** The memory is the sparse layers' own, and no kernel's pool. It is freed when they go, which may be at any time.
     */
    bool is_for_layers = false;

    bool same_queue(const DeviceQueue &other) const {
        return api == other.api && context == other.context && queue == other.queue && owner == other.owner &&
               graph == other.graph && is_for_layers == other.is_for_layers;
    }

    template<typename Signature>
    Signature *symbol(size_t index) const {
        return reinterpret_cast<Signature *>(symbols.at(index));
    }
};

struct Memory {
    uint64_t handle = 0;  // a pointer, a cl_mem or a CUdeviceptr
    /** On CUDA, what tells it from a later allocation at the same address. On the host, its address before aligning. */
    uint64_t identity = 0;
    std::shared_ptr<const HostAllocator> allocator = nullptr;  // null for malloc, and on a device
    LastUse last_use = {};
};

/** The operations of one device API. */
struct Driver {
    std::optional<Limits> (*limits)(const DeviceQueue &);
    std::optional<Memory> (*allocate)(const DeviceQueue &, int64_t bytes);
    /** The queue's later work sees zeros. Null on the host. */
    std::optional<Memory> (*allocate_zeroed)(const DeviceQueue &, int64_t bytes);
    /** False once the memory has gone with its context, or its allocator has been replaced. */
    bool (*is_alive)(const DeviceQueue &, const Memory &);
    /** Waits for its last use, where freeing would not. */
    void (*wait)(const DeviceQueue &, const Memory &);
    void (*free)(const DeviceQueue &, const Memory &);
    /** Waits for the queue, then copies to the host. */
    bool (*read)(const DeviceQueue &, uint64_t handle, int64_t offset, int64_t bytes, void *to);
    /** Waits for the queue. */
    void (*finish)(const DeviceQueue &);
    /** The device's name, as its maker gives it. */
    std::string (*name)(const DeviceQueue &);
};

extern const Driver host_driver, opencl_driver, cuda_driver;

/** The caller holds the pool cache's lock, as for every other use of the host's memory. */
void replace_host_allocator(std::shared_ptr<const HostAllocator> allocator);

inline const Driver &driver_of(const DeviceQueue &device) {
    return device.api == Api::Host ? host_driver : device.api == Api::OpenCL ? opencl_driver : cuda_driver;
}

inline void need_not_wait(const DeviceQueue & /*device*/, const Memory & /*memory*/) {}

inline void *as_pointer(uint64_t handle) {
    return reinterpret_cast<void *>(static_cast<uintptr_t>(handle));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace spillway::runtime

#endif
