#ifndef SPILLWAY_LOWERING_PREPARE_TRIAL_H
#define SPILLWAY_LOWERING_PREPARE_TRIAL_H

/** \file
 * A *trial* lowers a copy of the pipeline to see whether Halide can cope with its carriers.
 *
 * When Halide fuses the loops over threads, it hoists a carrier's size out of the loops and lets around it. It can fail
 * with an internal error about a repeated name, or find no bound, if the size varies along a loop that is unrolled or
 * whose bounds have lets, or beside the condition under which a stage is skipped. That happens before our pass runs, so
 * only a trial can tell. After a failure, `prepare` hides those sizes from Halide, or as a last resort leaves the Funcs
 * to it, and refuses a Global one that it still fails on.
 */

#include "lowering/prepare/footprint.h"

namespace spillway::lowering {

/** Whether Halide may skip a stage for part of a kernel's grid. */
bool may_skip_stages(LoopNest &nest);

/** False where the schedule shows that there is no need of a trial. */
bool may_trip_halide(LoopNest &nest, const Function &func, bool may_skip, KnownSpreads &known);

/** A custom pass that keeps what it is given. */
class Snapshot : public IRMutator {
public:
    using IRMutator::mutate;
    Stmt mutate(const Stmt &given) override {
        return pipeline = given;
    }

    Stmt pipeline;
};

/** Returns the Stmt that a custom pass would get, and stops there so that no kernel is compiled. It stops by throwing,
 * so it needs exceptions. */
Stmt lower_until_custom_passes(const std::vector<Function> &outputs, const Target &target);

/** The target to lower a trial for, since `enable` does not know the real one. */
Target trial_target();

struct Trial {
    /** Undefined after an error, and where Halide has no exceptions. */
    Stmt lowered;
    bool has_failed = false;
    bool trips_on_a_size = false;
};

Trial try_lowering(const std::vector<Function> &outputs);

}  // namespace spillway::lowering

#endif
