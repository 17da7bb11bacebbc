#ifndef SPILLWAY_RUNTIME_CUDA_STREAMS_H
#define SPILLWAY_RUNTIME_CUDA_STREAMS_H

/** \file
 * A CUDA stream's handle does not name one queue. CU_STREAM_PER_THREAD is another queue on each thread, a
 * destroyed stream's handle can come back while its work still runs, and what a stream is capturing will
 * run later, on any stream. On the other APIs, all of this does nothing.
 */

#include <atomic>
#include <thread>

namespace spillway::runtime {

struct Device;

/** Sets the device's `owner` and `graph`. `caller` is the thread that called the pipeline. */
void identify_queue(Device &device, std::thread::id caller);

/** Has the graph that is being captured clear `is_held` once it is gone, with every executable made from it,
 * and their launches have ended. Returns false if the driver refuses. */
bool clear_when_graph_ends(const Device &device, std::atomic<bool> &is_held);

/** The end of the latest work on some memory. Only the legacy stream is sure to be one queue, so only it
 * does without an event. */
class LastUse {
public:
    /** Makes the queue's later work wait for it. Returns false if the driver refuses. */
    bool precede(const Device &device) const;
    /** Moves it to the end of the queue's work so far. */
    void record(const Device &device);
    /** Waits for it. The context must be current. */
    void finish(const Device &device) const;
    /** Call it once, while the context lives. */
    void discard() const;

private:
    void *event = nullptr;
};

}  // namespace spillway::runtime

#endif
