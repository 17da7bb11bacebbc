#ifndef SPILLWAY_LOWERING_EMIT_RUNTIME_CALLS_H
#define SPILLWAY_LOWERING_EMIT_RUNTIME_CALLS_H

/** \file
 * Builds the host code that calls our runtime (runtime/abi.h) and Halide's. The pass does not know the device, so the
 * number of slots, the limit on shared memory and the threads of a block are all asked of the runtime at each launch,
 * through a lease (runtime/lease.h).
 */

#include "lowering/emit/host_calls.h"
#include "lowering/emit/prologue.h"
#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** One launch's use of the lease that the prologue opens. */
class LeaseHandle {
public:
    /** DeviceAPI::Host, OpenCL or CUDA. */
    explicit LeaseHandle(DeviceAPI device);

    /** Has the runtime make the launch's choices before `body`. If tuned ones can't run, `body` is tried again with the
     * usual ones. */
    Stmt choose(const LaunchRecord &record, const Stmt &body) const;
    /** Asks for the second try of `choose`. The result is false if the choices were already the usual ones. */
    Expr gives_up_choice() const;

    /** The most shared memory that a block should use, where `last` is the kernel's version that needs the least. See
     * runtime::shared_limit. */
    Expr shared_limit(const LeaseRequest &last, int wanted) const;

    /** Defines the plan's `chosen` around `body`. */
    Stmt fit_threads(const Kernel &kernel, const ThreadPlan &plan, const Stmt &body) const;

    /** Runs `body` with a pool, unless the launch is to be skipped. It can use `slots` and `memory`.
     * `cuda_kernel` is the runtime::CudaKernel that it launches, if any. */
    Stmt acquire(const LeaseRequest &request, const Stmt &body, const Expr &cuda_kernel = Expr()) const;

    /** Whether its stream is being captured into a CUDA graph. */
    Expr is_capturing() const;

    Expr slots() const;
    Expr memory() const;

    /** Within `acquire`, defines `counter`: memory from which the slots claim blocks, or 0. */
    Stmt with_counter(const LeaseRequest &request, const Stmt &body) const;
    Expr counter() const;

    /** Sets `maxima` to the maxima of the `count` columns of 64-bit values in the pool. */
    Stmt read_maxima(int count, const std::string &maxima) const;

private:
    Expr handle() const;

    DeviceAPI api;
    std::string name;
};

/** Stands for the runtime::CudaKernel that a loop over blocks will become, until Offload has compiled it. */
Expr cuda_kernel_of(const std::string &loop);
/** The loop that a call from cuda_kernel_of names; empty for any other call. */
std::string loop_of_cuda_kernel(const Call *call);

bool acquires_pool(const Stmt &statement);

/** Attaches the driver's `memory` to one of the prologue's wrappers during `body`, if `needed`. */
Stmt with_device_memory(DeviceAPI api, const Expr &wrapper, const Expr &memory, const Stmt &body,
                        const Expr &needed = const_true());

/** Lets the kernels in `body` take the pool's wrapper under each of the buffer names. */
Stmt with_pool_as(const std::set<std::string> &buffers, Stmt body);

}  // namespace spillway::lowering

#endif
