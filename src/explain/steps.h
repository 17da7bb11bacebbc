#ifndef SPILLWAY_EXPLAIN_STEPS_H
#define SPILLWAY_EXPLAIN_STEPS_H

/** \file
 * The steps of `explain`. Each evaluates what the lowering pass decided, with estimates in place of run-time values.
 * The first two describe one launch, and the rest find the peak memory of the whole pipeline.
 */

#include "lowering/ir/ir.h"
#include "lowering/plan/launch_record.h"
#include "lowering/prepare/carrier.h"
#include <spillway/explain.h>

namespace spillway::explaining {

/** Turns a launch's record into figures, by evaluating it as the generated code would. */
LaunchPlan explain_launch(const lowering::LaunchRecord &record, const Device &device);

/** Why the record's allocation `id` lives where `func` says. `launch` has the figures of all the launch's Funcs. */
std::string reason_for(const lowering::LaunchRecord &record, size_t id, const FuncPlan &func, const LaunchPlan &launch);

/** The most bytes that the buffers which Halide allocates hold at once. Stacks and shared memory don't count. */
struct Peak {
    int64_t bytes = 0;  // or MemoryPlan::unknown
    /** What they hold during each launch, by its name. */
    std::map<std::string, int64_t> during;
    std::set<std::string> missing;
};

/** Finds the Peak of a pipeline as our pass receives it, without the Funcs that we place in its launches. */
Peak peak_of(const lowering::Stmt &pipeline, const lowering::Marks &marks, int64_t host_threads);

/** Lowers a copy of a pipeline that is not enabled, to see what it would take without fusion. The copy is for the host,
 * with the `fused` Funcs at the root, and with them those that kernels store in Heap. It is only for sizes. The result
 * is undefined if Halide refuses it. */
lowering::Stmt lower_at_root(const std::vector<lowering::Function> &outputs, std::set<std::string> fused);

}  // namespace spillway::explaining

#endif
