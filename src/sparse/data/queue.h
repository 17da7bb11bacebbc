#ifndef SPILLWAY_SPARSE_DATA_QUEUE_H
#define SPILLWAY_SPARSE_DATA_QUEUE_H

/** \file
 * Where values can be, and where work on them runs in order.
 */

#include <memory>

#include <HalideRuntime.h>
#include <spillway/sparse/context.h>

#include "runtime/driver.h"

namespace spillway::sparse {

class Gpu;

/** By default, the host. */
struct Queue {
    const Gpu *gpu = nullptr;
    /** Never null on OpenCL, where holding it keeps the queue alive. */
    std::shared_ptr<void> stream = nullptr;
    /** `owner` and `graph` are as in runtime::DeviceQueue. */
    uint64_t owner = 0;
    void *graph = nullptr;

    /** These last only as long as the call. A call is replayed if a graph or a PreparedPlan will repeat its kernels,
     * and nothing else that it does. */
    const CudaAllocator *allocator = nullptr;
    bool is_replayed = false;

    bool operator==(const Queue &other) const {
        return gpu == other.gpu && stream == other.stream && owner == other.owner;
    }
};

/** The end of some work on a GPU. */
class Fence {
public:
    virtual ~Fence() = default;

    /** Makes the queue's later work follow it. On CUDA the device waits, and on OpenCL the host does. */
    virtual void precede(const Queue &queue) = 0;
    /** Moves it to the end of the queue's work so far. */
    virtual void record(const Queue &queue) noexcept = 0;
    /** The host waits for it. */
    virtual void finish() noexcept = 0;
};

/** One CUDA or OpenCL context, which is never destroyed. What fails throws Error. */
class Gpu {
public:
    virtual ~Gpu() = default;

    virtual Device device() const = 0;
    virtual void *context() const = 0;
    /** The queue of a call that gives no stream. */
    virtual Queue own_queue() const = 0;
    virtual runtime::DeviceQueue for_runtime(const Queue &queue) const = 0;

    /** These set the buffer's `device`, which stays valid for as long as the result lives. Scratch is as in
     * CudaRequest. */
    // @{
    virtual std::shared_ptr<void> allocate(halide_buffer_t &buffer, int64_t bytes, const Queue &queue,
                                           bool is_scratch) const = 0;
    virtual std::shared_ptr<void> wrap(halide_buffer_t &buffer, uint64_t handle) const = 0;
    // @}

    /** The CUdeviceptr or cl_mem. */
    virtual uint64_t handle_of(halide_buffer_t &buffer) const = 0;

    /** Both copies are complete when they return. */
    // @{
    virtual void upload(halide_buffer_t &buffer, const Queue &queue) const = 0;
    virtual void download(halide_buffer_t &buffer, const Queue &queue) const = 0;
    // @}

    virtual std::unique_ptr<Fence> new_fence() const = 0;

    /** Waits for the work on a queue that is in use. */
    virtual void wait(const Queue &queue) const = 0;
    /** Waits for what may be using a caller's memory without the library's knowledge: on CUDA, the whole device. */
    virtual void wait_for_callers() const = 0;
};

}  // namespace spillway::sparse

#endif
