#ifndef SPILLWAY_SPARSE_DATA_STORAGE_H
#define SPILLWAY_SPARSE_DATA_STORAGE_H

/** \file
 * An array that can be on the host and on any GPUs. It knows which copies are up to date.
 * Kernels get a description of their own, so that threads can share an input.
 */

#include <atomic>
#include <list>
#include <vector>

#include <spillway/sparse/layer.h>

#include "sparse/data/device_array.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {

class Storage {
public:
    enum class Owner { Library, CallerOnHost, CallerOnGpu };

    /** All zeros. */
    explicit Storage(const Argument &shape);
    /** `shape` has the host's memory, which the library keeps elsewhere or the caller lends. */
    Storage(const Argument &shape, Owner whose, bool may_write = true);
    Storage(const Argument &shape, const Gpu &gpu, uint64_t handle);

    /** Takes the values over. */
    template<typename Value>
    Storage(std::vector<Value> values, std::initializer_list<int> extents)
        : Storage(dense(halide_type_of<Value>(), extents), Owner::Library) {
        const auto kept = std::make_shared<std::vector<Value>>(std::move(values));
        layout.buffer.host = reinterpret_cast<uint8_t *>(kept->data());
        host_memory = kept;
    }

    Storage(const Storage &) = delete;
    Storage &operator=(const Storage &) = delete;

    /** Brings the values to the queue. */
    Argument to_read(const Queue &queue = {}) const {
        return queue.gpu == nullptr && !has_copies ? layout : lend(queue, true, false);
    }

    /** For work that writes every element. With Write::Add, it reads them first. The values count as
     * unchanged until `written`. */
    Argument to_write(const Queue &queue, Write write) {
        return queue.gpu == nullptr && !has_copies ? layout : lend(queue, write == Write::Add, true);
    }
    /** A caller's memory is up to date when this returns, or for a GPU's, in the order of the queue. */
    void written(const Queue &queue);

    /** Its type and dimensions. */
    const Argument &shape() const {
        return layout;
    }

    /** The GPU whose memory it views, if any. */
    const Gpu *home() const {
        return owner == Owner::CallerOnGpu ? &copies.front().array->gpu : nullptr;
    }

    /** On the host, or on its home. */
    uint64_t address() const {
        return home() != nullptr ? device_handle : reinterpret_cast<uintptr_t>(layout.buffer.host);
    }

    const Owner owner;
    const bool is_writable;
    const int64_t span_bytes;

private:
    struct Copy {
        std::shared_ptr<DeviceArray> array;
        bool is_current = false;
    };

    Argument lend(const Queue &queue, bool reads, bool writes) const;
    Argument on_host(bool reads) const;
    Argument staged_on_host(bool reads, bool writes) const;
    Copy &copy_on(const Queue &queue, std::unique_lock<ForkSafeMutex> &lock) const;

    Argument layout;
    uint64_t device_handle = 0;
    mutable std::shared_ptr<void> host_memory;
    /** Spares the host the lock while it has the only copy. */
    mutable std::atomic<bool> has_copies = false;
    mutable ForkSafeMutex mutex;
    mutable bool host_is_current = true;
    mutable std::list<Copy> copies;
    mutable Copy *being_written = nullptr;
};

}  // namespace spillway::sparse

#endif
