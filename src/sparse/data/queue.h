#ifndef SPILLWAY_SPARSE_DATA_QUEUE_H
#define SPILLWAY_SPARSE_DATA_QUEUE_H

/** \file
 * Where values can be, and where work on them runs in order.
 */

#include <memory>
#include <thread>

#include <HalideRuntime.h>

#include <spillway/sparse/context.h>

namespace spillway::sparse {

class Gpu;

/** By default, the host. */
struct Queue {
    const Gpu *gpu = nullptr;
    /** Never null on OpenCL, where holding it keeps the queue alive. */
    std::shared_ptr<void> stream = nullptr;
    /** Set for CU_STREAM_PER_THREAD, which is another queue on each thread. */
    std::thread::id thread = {};

    bool operator==(const Queue &other) const {
        return gpu == other.gpu && stream == other.stream && thread == other.thread;
    }
    bool operator!=(const Queue &other) const {
        return !(*this == other);
    }
};

/** One CUDA or OpenCL context, which is never destroyed. What fails throws Error. */
class Gpu {
public:
    virtual ~Gpu() = default;

    virtual Device device() const = 0;
    virtual void *context() const = 0;
    /** Of a call that gives no stream. */
    virtual Queue own_queue() const = 0;

    /** These set and clear the buffer's `device`. Memory comes from the own queue, and goes back to it. */
    // @{
    virtual void allocate(halide_buffer_t &buffer) const = 0;
    virtual void free(halide_buffer_t &buffer) const noexcept = 0;
    virtual void wrap(halide_buffer_t &buffer, uint64_t handle) const = 0;
    virtual void unwrap(halide_buffer_t &buffer) const noexcept = 0;
    // @}

    /** The CUdeviceptr or cl_mem. */
    virtual uint64_t handle_of(halide_buffer_t &buffer) const = 0;

    /** These have ended when they return. */
    // @{
    virtual void upload(halide_buffer_t &buffer, const Queue &queue) const = 0;
    virtual void download(halide_buffer_t &buffer, const Queue &queue) const = 0;
    // @}

    /** Waits for the work on a queue that is in use. */
    virtual void wait(const Queue &queue) const = 0;
    /** The same for one that was used earlier, whose stream may be gone or be another thread's. */
    virtual void wait_for_earlier(const Queue &queue) const = 0;
};

}  // namespace spillway::sparse

#endif
