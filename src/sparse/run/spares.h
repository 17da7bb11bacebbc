#ifndef SPILLWAY_SPARSE_RUN_SPARES_H
#define SPILLWAY_SPARSE_RUN_SPARES_H

#include "sparse/run/call.h"

namespace spillway::sparse {

/** The scratch that passes need beside their kernels' pools. All layers share it, so a model holds what its largest
 * layer needs, and it goes with the last of them. */
class Spares {
public:
    static std::shared_ptr<Spares> shared();
    ~Spares();

    /** Memory that is the call's until this is destroyed. It may hold anything. */
    class Loan {
    public:
        Loan(Spares &from, const Call &call, int64_t bytes);
        Loan(const Loan &) = delete;
        Loan &operator=(const Loan &) = delete;
        ~Loan();

        Argument memory{halide_type_of<float>(), {}};

    private:
        Spares &spares;
        std::list<std::pair<Queue, std::unique_ptr<Storage>>> held;
    };

    /** Runs kernels with the caller's workspace, or else with one of `budgeted_bytes`, if that is not 0. */
    void with_pool(const Call &call, int64_t budgeted_bytes, const std::function<void()> &run);

private:
    ForkSafeMutex mutex;
    /** The latest first. Work on one queue runs in order, so its next call can reuse memory at once. */
    std::list<std::pair<Queue, std::unique_ptr<Storage>>> idle;
};

}  // namespace spillway::sparse

#endif
