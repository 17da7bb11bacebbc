#ifndef SPILLWAY_LOWERING_EMIT_RUNTIME_CALLS_H
#define SPILLWAY_LOWERING_EMIT_RUNTIME_CALLS_H

/** \file
 * Host code that calls our runtime (runtime/abi.h) and Halide's.
 */

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Returns `code` from the pipeline, after passing the message's parts to Halide's error handler. */
Stmt fail_unless(const Expr &condition, const Expr &code, const std::vector<Expr> &message);

/** Opens the Call that leases belong to, and defines is_query. */
Stmt within_call(const Stmt &pipeline);

/** Whether the pipeline is running under query_workspace. */
Expr is_query();

class Lease {
public:
    /** DeviceAPI::Host, OpenCL or CUDA. */
    explicit Lease(DeviceAPI device);

    /** The other methods' results are valid inside `body`. */
    Stmt open(const Stmt &body) const;

    Expr shared_limit() const;

    /** Defines the plan's `used` threads around `body`. */
    Stmt fit_threads(const Kernel &kernel, const ThreadPlan &plan, int max_threads, Stmt body) const;

    /** Runs `body` with a pool, unless the launch is to be skipped. It can use `slots` and `memory`. */
    Stmt acquire(const LeaseRequest &request, const Stmt &body) const;

    Expr slots() const;
    Expr memory() const;

    /** Sets `maxima` to the maxima of the `count` columns of 64-bit values in the pool. */
    Stmt read_maxima(int count, const std::string &maxima) const;

private:
    Expr handle() const;

    DeviceAPI api;
    std::string name;
};

bool acquires_pool(const Stmt &statement);

/** Lets the kernels in `body` take the driver's `memory` under each of the buffer names, if `needed`. */
Stmt with_device_memory(DeviceAPI api, const std::set<std::string> &buffers, const Expr &memory, const Stmt &body,
                        const Expr &needed = const_true());

}  // namespace spillway::lowering

#endif
