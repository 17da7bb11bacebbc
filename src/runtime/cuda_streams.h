#ifndef SPILLWAY_RUNTIME_CUDA_STREAMS_H
#define SPILLWAY_RUNTIME_CUDA_STREAMS_H

/** \file
 * A CUDA stream's handle does not name one queue. CU_STREAM_PER_THREAD is another queue on each thread, a
 * destroyed stream's handle can come back while its work still runs, and what a stream is capturing will
 * run later, on any stream. On the other APIs, all of this does nothing.
 */

#include <atomic>
#include <memory>
#include <thread>

namespace spillway::runtime {
struct DeviceQueue;
}

// Spillway::Sparse uses these too.
#pragma GCC visibility push(default)
namespace spillway::runtime {

/** Sets the device's `owner` and `graph`. `caller` is the thread that called the pipeline. */
void identify_queue(DeviceQueue &device, std::thread::id caller);

/** Has the graph that is being captured clear `is_held` once it is gone, with every executable made from it,
 * and their launches have ended. Returns false if the driver refuses. */
bool clear_when_graph_ends(const DeviceQueue &device, std::atomic<bool> &is_held);

/** Holds `kept` for as long. The driver's own thread may not call CUDA, so it is let go by the next
 * drop_what_graphs_kept. */
bool keep_for_graph(const DeviceQueue &device, std::shared_ptr<void> kept);
void drop_what_graphs_kept();

/** The end of the latest work on some memory. Only the legacy stream is sure to be one queue, so only a kernel's pool
 * on it does without an event. */
class LastUse {
public:
    /** Makes the queue's later work wait for it. Returns false if the driver refuses. */
    bool precede(const DeviceQueue &device) const;
    /** Moves it to the end of the queue's work so far. */
    void record(const DeviceQueue &device);
    /** False if that can't be known without waiting. */
    bool has_ended(const DeviceQueue &device) const;

    /** Waits for it. The context must be current. */
    void finish(const DeviceQueue &device) const;
    /** Call it once, while the context lives. */
    void discard() const;

private:
    void *event = nullptr;
};

}  // namespace spillway::runtime
#pragma GCC visibility pop

#endif
