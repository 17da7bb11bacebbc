#include "sparse/data/device_array.h"

#include <algorithm>

namespace spillway::sparse {

DeviceArray::DeviceArray(Argument shape, const Queue &queue)
    : gpu(*queue.gpu), array(std::move(shape)), is_callers(false) {
    array.buffer.host = no_host_memory();
    memory = gpu.allocate(*array.get(), array.span_bytes(), queue, false);
}

DeviceArray::DeviceArray(Argument shape, const Gpu &home, uint64_t handle)
    : gpu(home), array(std::move(shape)), is_callers(true) {
    array.buffer.host = no_host_memory();
    memory = gpu.wrap(*array.get(), handle);
}

DeviceArray::~DeviceArray() {
    if (!is_callers) {
        finish();
    }
}

Argument DeviceArray::use(const Queue &queue, bool writes) {
    Argument used = array;
    used.use = shared_from_this();
    // What is replayed is either a caller's or never written, and whatever replays it keeps it alive. On CUDA, the host
    // waits for the whole device before it touches a caller's memory.
    if (queue.is_replayed || (is_callers && gpu.device() == Device::Cuda)) {
        return used;
    }
    const std::lock_guard lock(mutex);
    if (writer) {
        writer->precede(queue);
    }
    std::shared_ptr<Fence> fence;
    if (writes && !is_callers) {
        follow_readers(queue);
        fence = writer = writer ? writer : gpu.new_fence();
    } else {
        fence = reader_on(queue);
    }
    used.use = std::shared_ptr<void>(this, [self = shared_from_this(), fence, queue](void * /*array*/) {
        const std::lock_guard recording(self->mutex);
        fence->record(queue);
    });
    return used;
}

void DeviceArray::follow_readers(const Queue &queue) {
    for (const auto &reader : readers) {
        reader.second->precede(queue);
    }
}

std::shared_ptr<Fence> DeviceArray::reader_on(const Queue &queue) {
    // A program may make a stream for each request. This one then takes over the oldest fence.
    constexpr size_t most_readers = 64;
    auto found = std::find_if(readers.begin(), readers.end(), [&](const auto &each) { return each.first == queue; });
    if (found == readers.end() && readers.size() < most_readers) {
        return readers.emplace_back(queue, gpu.new_fence()).second;
    }
    if (found == readers.end()) {
        found = std::rotate(readers.begin(), readers.begin() + 1, readers.end());
        found->first = queue;
    }
    // A destroyed stream's handle can come back while its work still runs, so even one's own fence is followed.
    found->second->precede(queue);
    return found->second;
}

void DeviceArray::upload(const void *from, const Queue &queue) {
    Argument copy = use(queue, true);
    copy.buffer.host = static_cast<uint8_t *>(const_cast<void *>(from));
    gpu.upload(*copy.get(), queue);
    copy.use.reset();
    // Nothing is left to follow, which spares the later uses of an array that never changes.
    const std::lock_guard lock(mutex);
    writer.reset();
}

void DeviceArray::download(void *to, const Queue &queue) {
    Argument copy = array;
    copy.buffer.host = static_cast<uint8_t *>(to);
    if (const std::lock_guard lock(mutex); writer) {
        writer->precede(queue);
    }
    gpu.download(*copy.get(), queue);
}

void DeviceArray::finish() noexcept {
    const std::lock_guard lock(mutex);
    if (writer) {
        writer->finish();
    }
    for (const auto &reader : readers) {
        reader.second->finish();
    }
}

}  // namespace spillway::sparse
