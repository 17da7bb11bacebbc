#ifndef SPILLWAY_RUNTIME_LEASE_H
#define SPILLWAY_RUNTIME_LEASE_H

/** \file
 * A *lease* is the handle through which generated code borrows a pool for a launch. It is opened once on a device, and
 * then for each launch it chooses the number of slots, takes a pool from the cache or from the caller's workspace, and
 * gives it back. It lives on the generated function's stack, and is closed by a Halide destructor, so an error can't
 * leak a pool.
 */

#include <chrono>
#include <string>

#include "runtime/call.h"
#include "runtime/pool_cache.h"

namespace spillway::runtime {

/** One task's use of a device, and of one pool at a time. What can fail returns a halide_error_code_t. */
class Lease {
public:
    int open(PipelineCall *owner, const DeviceQueue &where);
    /** See spillway_lease_choose. */
    bool choose(const char *launch, const Site &site, bool is_first_attempt);
    bool give_up_choice();
    /** See runtime::shared_limit. */
    int64_t choose_shared_limit(int64_t blocks, int64_t threads, int64_t least_bytes, int64_t wanted) const;
    /** See striding_threads. */
    int64_t choose_threads(const ThreadRequest &request, const char *launch, const Program *program);
    /** `kernel` may be null. */
    int acquire(const char *launch, const char *funcs, PoolRequest request, const CudaKernel *kernel);
    int launch_kernel(const char *launch, const CudaKernel &kernel, const CudaShape &shape, void **arguments) const;
    uint64_t counter(int64_t blocks, int64_t budget);
    int read_maxima(int64_t count, int64_t *maxima) const;
    void release();
    std::string device_name(int64_t host_threads) const;

    bool is_capturing() const {
        return device.graph != nullptr;
    }

    Limits limits;
    int64_t slots = 0;
    uint64_t memory = 0;

private:
    /** The part of a caller's workspace that one lease may use. */
    struct Region {
        uint64_t handle;
        int64_t bytes;
    };

    int reserve(const char *launch, const char *funcs, const PoolRequest &request, const CudaKernel *kernel, bool runs);
    std::string describe_limit(const PoolRequest &request) const;
    void record_need(const PoolRequest &request) const;
    std::optional<Region> workspace_region(const PoolRequest &request) const;

    PipelineCall *call = nullptr;
    DeviceQueue device;
    Pool *pool = nullptr;
    LastUse *last_use = nullptr;  // of the device's memory, while it is held
    int64_t bytes = 0;
    bool holds_device_mutex = false;

    TuningChoice choice;
    bool has_given_up = false;
    /** While `tune` times the launch. */
    Tuner::Trial *trial = nullptr;
    Outcome outcome;
    std::optional<std::chrono::steady_clock::time_point> started;
};

/** Returns the code, and keeps the message for latest_error. */
int fail(halide_error_code_t code, const std::string &message);

/** Why this thread's latest call failed. */
const char *latest_error();

}  // namespace spillway::runtime

#endif
