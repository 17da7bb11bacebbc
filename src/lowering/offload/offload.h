#ifndef SPILLWAY_LOWERING_OFFLOAD_OFFLOAD_H
#define SPILLWAY_LOWERING_OFFLOAD_OFFLOAD_H

/** \file
 * The last lowering pass of an enabled pipeline. It has Halide compile the CUDA kernels now, where Halide would do so
 * after all custom passes. So it sees each kernel's PTX and final arguments, can finish the one, and hands the other to
 * our runtime to launch. Then it sets up what the host's calls of the runtime share.
 */

#include "lowering/ir/ir.h"
#include <memory>

namespace spillway::lowering {

class Offload : public IRMutator {
public:
    /** Adds one to a Func or a Pipeline, which must have `output`. */
    template<typename Handle>
    static void add_to(Handle &handle, const Function &output, const Options &options) {
        handle.add_custom_lowering_pass(new Offload(output, options, handle.custom_lowering_passes()));
    }

    using IRMutator::mutate;
    Stmt mutate(const Stmt &pipeline) override;

private:
    Offload(Function output, const Options &options, const std::vector<CustomLoweringPass> &all);

    /** Passes that were added after `enable` would find no kernel left. So each gets the kernels here, one by one. */
    Stmt after_later_passes(Stmt kernel) const;

    const std::shared_ptr<const Target> target;
    const bool launch_bounds;
    const std::vector<CustomLoweringPass> &passes;  // of the pipeline that owns this one
};

// Halide does not tell a custom pass the target, and compiling a kernel needs it. But the first step of Halide's
// lowering answers `target_has_feature` and its kin in every Expr of every Func, a schedule's estimates among them,
// and those never reach the generated code. So an estimate is planted that puts the questions and keeps the answers.

/** From now on, the result is the target of the latest lowering of `func` or of a copy of it. */
std::shared_ptr<const Target> watch_target(Function &func);

/** A buffer that a pipeline allocates on the device goes back to Halide when the call returns, and a CUDA graph that
 * had captured the call would go on using it. So during a capture, such an allocation is an error. */
Stmt refuse_graphs_with_own_buffers(const Stmt &pipeline);

}  // namespace spillway::lowering

#endif
