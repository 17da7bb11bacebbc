#ifndef SPILLWAY_SPARSE_RUN_LOAN_H
#define SPILLWAY_SPARSE_RUN_LOAN_H

/** \file
 * The scratch that passes need. It comes from the caller's allocator if there is one, and else from the runtime's cache
 * of pools, so a model holds what its largest layer needs.
 */

#include "runtime/pool_cache.h"
#include "sparse/run/call.h"

namespace spillway::sparse {

/** Each layer holds one of these. The cached scratch is freed with the last. */
std::shared_ptr<void> keep_scratch();

/** Memory that is the call's until this is destroyed. It may hold anything. */
class Loan {
public:
    Loan(const LayerCall &call, int64_t bytes);
    Loan(const Loan &) = delete;
    Loan &operator=(const Loan &) = delete;

    Argument memory{halide_type_of<float>(), {}};

private:
    struct Return {
        void operator()(runtime::Pool *taken) const;
    };

    std::unique_ptr<runtime::Pool, Return> pool;
    std::shared_ptr<void> on_device;
};

/** Runs kernels with the caller's workspace, or else with a loan of `bytes`, if that is not 0. */
void with_pool(LayerCall &call, int64_t bytes, const std::function<void()> &run);

}  // namespace spillway::sparse

#endif
