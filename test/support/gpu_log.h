#ifndef SPILLWAY_TEST_GPU_LOG_H
#define SPILLWAY_TEST_GPU_LOG_H

/** \file
 * Bytes and launches as a GPU's API sees them, independently of Spillway's own bookkeeping. A spy fills
 * it in: linking one defines the API's functions in the executable, where Halide's runtime looks first.
 */

#include <cstdint>
#include <optional>
#include <vector>

namespace spillway::test {

struct GpuLaunch {
    int64_t blocks = 0;
    int64_t threads = 0;
    int64_t shared_bytes = 0;
};

struct GpuLog {
    std::vector<int64_t> created;  // the size of each buffer
    int64_t live_bytes = 0;        // of those buffers
    int64_t peak_bytes = 0;
    int64_t copies = 0;  // between the host and the device
    std::vector<GpuLaunch> launches;
    int64_t kernel_queries = 0;
};

struct GpuFaults {
    /** Records buffers and launches, but allocates next to nothing and runs no kernel or copy. */
    bool dry_run = false;
    /** Creating a larger buffer fails. */
    int64_t largest_buffer = INT64_MAX;
    bool launches_fail = false;
    /** The most threads that any OpenCL kernel is said to be allowed, as if by its registers. */
    int64_t kernel_threads = INT64_MAX;
    /** What each byte of a new OpenCL buffer holds. */
    std::optional<uint8_t> initial_byte = std::nullopt;
};

/** Starts a new log. */
void watch_gpu(const GpuFaults &faults = {});

GpuLog gpu_log();

/** For the spies. */
namespace spying {

GpuFaults faults();
void note_created(uint64_t buffer, int64_t bytes);
void note_freed(uint64_t buffer);
std::optional<int64_t> bytes_of(uint64_t buffer);
void note_copy();
void note_launch(const GpuLaunch &launch);
void note_kernel_query();

}  // namespace spying
}  // namespace spillway::test

#endif
