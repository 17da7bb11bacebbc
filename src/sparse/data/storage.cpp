#include "sparse/data/storage.h"

#include <algorithm>
#include <cstdlib>

namespace spillway::sparse {
namespace {

/** On a cache line, so that no vector straddles two. */
std::shared_ptr<void> zeros(int64_t bytes) {
    constexpr size_t alignment = 128;
    size_t space = static_cast<size_t>(bytes) + alignment;
    const std::shared_ptr<void> memory(std::calloc(space, 1), std::free);
    void *start = memory.get();
    if (start == nullptr) {
        throw std::bad_alloc();
    }
    return {memory, std::align(alignment, static_cast<size_t>(bytes), start, space)};
}

}  // namespace

Storage::Storage(const Argument &shape) : Storage(shape, Owner::Library) {
    host_memory = zeros(span_bytes);
    layout.buffer.host = static_cast<uint8_t *>(host_memory.get());
}

Storage::Storage(const Argument &shape, Owner whose, bool may_write)
    : owner(whose), is_writable(may_write), span_bytes(shape.span_bytes()), layout(shape) {}

Storage::Storage(const Argument &shape, const Gpu &gpu, uint64_t handle) : Storage(shape, Owner::CallerOnGpu) {
    device_handle = handle;
    has_copies = true;
    copies.push_back({std::make_shared<DeviceArray>(layout, gpu, handle), true});
}

Argument Storage::lend(const Queue &queue, bool reads, bool writes) const {
    std::unique_lock lock(mutex);
    if (queue.gpu == nullptr) {
        return owner == Owner::CallerOnGpu ? staged_on_host(reads, writes) : on_host(reads);
    }
    Copy &copy = copy_on(queue, lock);
    // The caller may have changed their memory at any time.
    if (reads && (!copy.is_current || owner == Owner::CallerOnHost)) {
        copy.array->upload(on_host(true).buffer.host, queue);
        copy.is_current = true;
    }
    being_written = writes ? &copy : being_written;
    return copy.array->use(queue, writes);
}

void Storage::written(const Queue &queue) {
    if (!has_copies) {
        return;
    }
    const std::lock_guard lock(mutex);
    if (owner == Owner::CallerOnGpu) {
        if (queue.gpu == nullptr) {
            copies.front().array->upload(host_memory.get(), home()->own_queue());
        }
        return;
    }
    host_is_current = queue.gpu == nullptr;
    for (Copy &copy : copies) {
        copy.is_current = &copy.array->gpu == queue.gpu;
    }
    if (owner == Owner::CallerOnHost && queue.gpu != nullptr) {
        being_written->array->download(layout.buffer.host, queue);
        host_is_current = true;
    }
}

Argument Storage::staged_on_host(bool reads, bool writes) const {
    DeviceArray &array = *copies.front().array;
    array.gpu.wait_for_callers();
    array.finish();
    Argument staged = layout;
    staged.use = zeros(span_bytes);
    staged.buffer.host = static_cast<uint8_t *>(staged.use.get());
    if (reads) {
        array.download(staged.buffer.host, array.gpu.own_queue());
    }
    host_memory = writes ? staged.use : host_memory;
    return staged;
}

Argument Storage::on_host(bool reads) const {
    if (reads && !host_is_current) {
        Copy &copy = *std::find_if(copies.begin(), copies.end(), [](const Copy &each) { return each.is_current; });
        copy.array->download(layout.buffer.host, copy.array->gpu.own_queue());
        host_is_current = true;
    }
    return layout;
}

Storage::Copy &Storage::copy_on(const Queue &queue, std::unique_lock<ForkSafeMutex> &lock) const {
    // Every call uploads a caller's host memory afresh, so calls that overlap can't share a copy.
    const auto serves = [&](const Copy &copy) {
        return &copy.array->gpu == queue.gpu && (owner != Owner::CallerOnHost || copy.array.use_count() == 1);
    };
    if (const auto found = std::find_if(copies.begin(), copies.end(), serves); found != copies.end()) {
        return *found;
    }
    // The caller's allocator may wait for anything, such as Python's lock.
    lock.unlock();
    auto array = std::make_shared<DeviceArray>(layout, queue);
    lock.lock();
    has_copies = true;
    const auto found = std::find_if(copies.begin(), copies.end(), serves);
    return found != copies.end() ? *found : copies.emplace_back(Copy{std::move(array)});
}

}  // namespace spillway::sparse
