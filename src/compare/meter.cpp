#include "compare/meter.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include <spillway/runtime.h>

namespace spillway::comparing {
namespace {

struct Counts {
    std::map<const void *, int64_t> held;
    int64_t bytes = 0;
    int64_t peak_bytes = 0;
    int64_t launches = 0;
    int64_t allocations = 0;
};

std::mutex counts_mutex;
Counts counts;

void hold(const void *owner, size_t bytes) {
    const std::lock_guard lock(counts_mutex);
    // A buffer that a destructor freed was never dropped, and its address has come round again.
    counts.bytes += static_cast<int64_t>(bytes) - counts.held[owner];
    counts.held[owner] = static_cast<int64_t>(bytes);
    counts.peak_bytes = std::max(counts.peak_bytes, counts.bytes);
    // A buffer that lives only on a device still asks the host for 0 bytes.
    counts.allocations += bytes > 0 ? 1 : 0;
}

void drop(const void *owner) {
    const std::lock_guard lock(counts_mutex);
    counts.bytes -= counts.held[owner];
    counts.held.erase(owner);
}

}  // namespace

void *metered_malloc(size_t bytes) {
    // Halide wants this alignment, and may read a vector past the end.
    constexpr size_t alignment = 128;
    void *memory = std::aligned_alloc(alignment, (bytes / alignment + 2) * alignment);
    hold(memory, bytes);
    return memory;
}

void metered_free(void *memory) {
    drop(memory);
    std::free(memory);
}

void meter(const std::function<void()> &run, Measurement &measurement) {
    release_pools();
    counts = {};
    run();
    measurement.scratch_bytes = counts.peak_bytes + release_pools();
    measurement.launches = counts.launches;
    measurement.allocations = counts.allocations;
}

}  // namespace spillway::comparing

int spillway_meter_launch() {
    const std::lock_guard lock(spillway::comparing::counts_mutex);
    spillway::comparing::counts.launches++;
    return 0;
}

int spillway_meter_hold(halide_buffer_t *buffer) {
    if (buffer->device == 0) {
        spillway::comparing::hold(buffer, buffer->size_in_bytes());
    }
    return 0;
}

int spillway_meter_drop(halide_buffer_t *buffer) {
    spillway::comparing::drop(buffer);
    return 0;
}
