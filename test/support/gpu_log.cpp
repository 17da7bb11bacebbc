#include "support/gpu_log.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace spillway::test {
namespace {

struct Watch {
    std::mutex mutex;
    GpuFaults faults;
    GpuLog log;
    std::map<uint64_t, int64_t> sizes;
};

Watch &watch() {
    static auto *instance = new Watch;  // Halide releases buffers during exit
    return *instance;
}

}  // namespace

void watch_gpu(const GpuFaults &faults) {
    const std::lock_guard lock(watch().mutex);
    watch().faults = faults;
    watch().log = {};
    watch().sizes.clear();
}

GpuLog gpu_log() {
    const std::lock_guard lock(watch().mutex);
    return watch().log;
}

GpuFaults spying::faults() {
    const std::lock_guard lock(watch().mutex);
    return watch().faults;
}

void spying::note_created(uint64_t buffer, int64_t bytes) {
    const std::lock_guard lock(watch().mutex);
    GpuLog &log = watch().log;
    watch().sizes[buffer] = bytes;
    log.created.push_back(bytes);
    log.live_bytes += bytes;
    log.peak_bytes = std::max(log.peak_bytes, log.live_bytes);
}

void spying::note_freed(uint64_t buffer) {
    const std::lock_guard lock(watch().mutex);
    watch().log.live_bytes -= watch().sizes[buffer];
    watch().sizes.erase(buffer);
}

std::optional<int64_t> spying::bytes_of(uint64_t buffer) {
    const std::lock_guard lock(watch().mutex);
    return watch().sizes.count(buffer) != 0 ? std::optional(watch().sizes[buffer]) : std::nullopt;
}

void spying::note_copy() {
    const std::lock_guard lock(watch().mutex);
    watch().log.copies++;
}

void spying::note_launch(const GpuLaunch &launch) {
    const std::lock_guard lock(watch().mutex);
    watch().log.launches.push_back(launch);
}

void spying::note_kernel_query() {
    const std::lock_guard lock(watch().mutex);
    watch().log.kernel_queries++;
}

}  // namespace spillway::test
