#ifndef SPILLWAY_SPARSE_DATA_DEVICE_ARRAY_H
#define SPILLWAY_SPARSE_DATA_DEVICE_ARRAY_H

#include <vector>

#include "sparse/data/argument.h"
#include "sparse/data/queue.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {

/** An array on one GPU. It orders its uses on different queues, and is freed only once they have ended. Any number of
 * threads may use it. It must be held by a shared_ptr. */
class DeviceArray : public std::enable_shared_from_this<DeviceArray> {
public:
    /** Takes memory for an array of that shape. */
    DeviceArray(Argument shape, const Queue &queue);
    /** Over a caller's memory, whose uses are theirs to order. */
    DeviceArray(Argument shape, const Gpu &home, uint64_t handle);
    DeviceArray(const DeviceArray &) = delete;
    DeviceArray &operator=(const DeviceArray &) = delete;
    ~DeviceArray();

    /** For work on the queue, which follows the last write, and if it writes, every read too. */
    Argument use(const Queue &queue, bool writes);

    /** Both copies are complete when they return. */
    // @{
    void upload(const void *from, const Queue &queue);
    void download(void *to, const Queue &queue);
    // @}

    /** Waits for every use. */
    void finish() noexcept;

    const Gpu &gpu;

private:
    void follow_readers(const Queue &queue);
    std::shared_ptr<Fence> reader_on(const Queue &queue);

    Argument array;
    std::shared_ptr<void> memory;
    const bool is_callers;
    ForkSafeMutex mutex;
    std::shared_ptr<Fence> writer;
    std::vector<std::pair<Queue, std::shared_ptr<Fence>>> readers;
};

}  // namespace spillway::sparse

#endif
