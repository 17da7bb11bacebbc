#ifndef SPILLWAY_APPS_OPENCL_SPY_H
#define SPILLWAY_APPS_OPENCL_SPY_H

/** \file
 * Counts bytes and launches at the OpenCL API, independently of Spillway's own bookkeeping. Linking
 * it defines the API's functions in the executable, where Halide's runtime looks first.
 */

#include <cstdint>
#include <string>
#include <vector>

namespace spillway::workloads {

struct OpenClLaunch {
    int64_t blocks = 0;
    int64_t threads = 0;
    int64_t shared_bytes = 0;
};

struct OpenClLog {
    std::vector<int64_t> created;  // the size of each buffer
    int64_t live_bytes = 0;        // of those buffers
    int64_t peak_bytes = 0;
    int64_t copies = 0;  // between the host and the device
    std::vector<OpenClLaunch> launches;
    int64_t kernel_queries = 0;
};

struct OpenClFaults {
    /** Records buffers and launches, but allocates next to nothing and runs no kernel or copy. */
    bool dry_run = false;
    /** Creating a larger buffer fails. */
    int64_t largest_buffer = INT64_MAX;
    bool launches_fail = false;
    /** The most threads that any kernel is said to be allowed, as if by its registers. */
    int64_t kernel_threads = INT64_MAX;
};

/** Starts a new log. */
void watch_opencl(const OpenClFaults &faults = {});

OpenClLog opencl_log();

/** Whether there is an OpenCL device to run on. */
bool has_opencl_device();

/** The first platform's version string, which names the driver. */
std::string opencl_driver_name();

}  // namespace spillway::workloads

#endif
