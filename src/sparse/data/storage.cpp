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

Argument::Argument(halide_type_t type, std::initializer_list<halide_dimension_t> dimensions) {
    buffer.type = type;
    buffer.dimensions = static_cast<int>(dimensions.size());
    std::copy(dimensions.begin(), dimensions.end(), dim.begin());
}

Argument Argument::as(halide_type_t type, std::initializer_list<int> extents) const {
    Argument reshaped = *this;
    reshaped.buffer.type = type;
    reshaped.buffer.dimensions = 0;
    int64_t stride = 1;
    for (const int extent : extents) {
        reshaped.dim.at(static_cast<size_t>(reshaped.buffer.dimensions++)) = {0, extent, static_cast<int>(stride)};
        stride *= extent;
    }
    return reshaped;
}

int64_t Argument::span_bytes() const {
    int64_t last = 0;
    for (size_t d = 0; d < static_cast<size_t>(buffer.dimensions); d++) {
        if (dim.at(d).extent == 0) {
            return 0;
        }
        last += int64_t{dim.at(d).extent - 1} * dim.at(d).stride;
    }
    int64_t bytes = 0;
    return __builtin_mul_overflow(last + 1, buffer.type.bytes(), &bytes) ? INT64_MAX : bytes;
}

Argument dense(halide_type_t type, std::initializer_list<int> extents) {
    return Argument(type, {}).as(extents);
}

Storage::Storage(const Argument &shape) : Storage(shape, Owner::Library) {
    host_memory = zeros(span_bytes);
    layout.buffer.host = static_cast<uint8_t *>(host_memory.get());
}

Storage::Storage(const Argument &shape, Owner whose, bool may_write)
    : owner(whose), is_writable(may_write), span_bytes(shape.span_bytes()), layout(shape) {}

Storage::Storage(const Argument &shape, const Gpu &gpu, uint64_t handle) : Storage(shape, Owner::CallerOnGpu) {
    device_handle = handle;
    has_copies = true;
    Argument &wrapper = copies.emplace_back(Copy{&gpu, layout, true}).buffer;
    // Halide wants a host pointer for an output whose first stage is `undef`, though nothing follows it.
    alignas(float) static uint8_t never_used;
    wrapper.buffer.host = &never_used;
    gpu.wrap(*wrapper.get(), handle);
}

Storage::~Storage() {
    for (Copy &copy : copies) {
        if (owner == Owner::CallerOnGpu) {
            copy.gpu->unwrap(*copy.buffer.get());
            continue;
        }
        try {
            take_turn(copy, copy.gpu->own_queue(), true);
        } catch (const std::exception &) {
            continue;  // better lost than given to the next user while a stream still has it
        }
        copy.gpu->free(*copy.buffer.get());
    }
}

Argument Storage::lend(const Queue &queue, bool reads, bool writes) const {
    const std::lock_guard lock(mutex);
    if (queue.gpu == nullptr) {
        return owner == Owner::CallerOnGpu ? staged_on_host(reads, writes) : on_host(reads);
    }
    Copy &copy = copy_on(queue);
    // The caller may have changed their memory at any time.
    if (reads && (!copy.is_current || owner == Owner::CallerOnHost)) {
        on_host(true);
        take_turn(copy, queue, true);
        copy.gpu->upload(*copy.buffer.get(), queue);
        copy.writer.reset();
        copy.is_current = true;
    }
    take_turn(copy, queue, writes);
    being_written = writes ? &copy : being_written;
    Argument lent = copy.buffer;
    lent.lease = owner == Owner::CallerOnHost ? copy.lease : nullptr;
    return lent;
}

void Storage::written(const Queue &queue) {
    if (!has_copies) {
        return;
    }
    const std::lock_guard lock(mutex);
    if (owner == Owner::CallerOnGpu) {
        if (Copy &copy = copies.front(); queue.gpu == nullptr) {
            Argument staged = copy.buffer;
            staged.buffer.host = static_cast<uint8_t *>(host_memory.get());
            copy.gpu->upload(*staged.get(), copy.gpu->own_queue());
        }
        return;
    }
    host_is_current = queue.gpu == nullptr;
    for (Copy &copy : copies) {
        copy.is_current = copy.gpu == queue.gpu;
    }
    if (owner == Owner::CallerOnHost && queue.gpu != nullptr) {
        queue.gpu->download(*being_written->buffer.get(), queue);
        host_is_current = true;
    }
}

Argument Storage::staged_on_host(bool reads, bool writes) const {
    // On CUDA this waits for the whole device, since the caller's own work on it may be on any stream.
    Copy &copy = copies.front();
    copy.gpu->wait_for_earlier(copy.gpu->own_queue());
    wait_for_readers(copy);
    Argument staged = copy.buffer;
    staged.lease = zeros(span_bytes);
    staged.buffer.host = static_cast<uint8_t *>(staged.lease.get());
    if (reads) {
        copy.gpu->download(*staged.get(), copy.gpu->own_queue());
    }
    host_memory = writes ? staged.lease : host_memory;
    return staged;
}

Argument Storage::on_host(bool reads) const {
    if (reads && !host_is_current) {
        Copy &copy = *std::find_if(copies.begin(), copies.end(), [](const Copy &each) { return each.is_current; });
        take_turn(copy, copy.gpu->own_queue(), false);
        copy.gpu->download(*copy.buffer.get(), copy.gpu->own_queue());
        copy.readers.pop_back();
        copy.writer.reset();
        host_is_current = true;
    }
    return layout;
}

Storage::Copy &Storage::copy_on(const Queue &queue) const {
    for (Copy &copy : copies) {
        // Every call uploads a caller's host memory afresh, so calls that overlap can't share a copy.
        if (copy.gpu == queue.gpu && copy.lease.use_count() == 1) {
            return copy;
        }
    }
    Copy copy{queue.gpu, layout, false, queue.gpu->own_queue()};
    queue.gpu->allocate(*copy.buffer.get());
    has_copies = true;
    return copies.emplace_back(std::move(copy));
}

void Storage::wait_for_readers(Copy &copy) {
    for (const Queue &reader : copy.readers) {
        copy.gpu->wait_for_earlier(reader);
    }
    copy.readers.clear();
}

/** Waits for the work on other queues that this must follow. Work that stays on one queue never waits. A reader
 * ends up last among the readers. */
void Storage::take_turn(Copy &copy, const Queue &queue, bool writes) const {
    // The caller orders the uses of their own memory, and only the host has to wait for them.
    writes = writes && owner != Owner::CallerOnGpu;
    if (copy.writer && *copy.writer != queue) {
        copy.gpu->wait_for_earlier(*copy.writer);
        copy.writer.reset();
    }
    copy.readers.erase(std::remove(copy.readers.begin(), copy.readers.end(), queue), copy.readers.end());
    constexpr size_t most_readers = 64;
    if (writes || copy.readers.size() == most_readers) {
        wait_for_readers(copy);
    }
    if (writes) {
        copy.writer = queue;
    } else {
        copy.readers.push_back(queue);
    }
}

}  // namespace spillway::sparse
