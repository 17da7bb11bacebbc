#ifndef SPILLWAY_LOWERING_OFFLOAD_OFFLOAD_H
#define SPILLWAY_LOWERING_OFFLOAD_OFFLOAD_H

/** \file
 * The `offload` step, which is the last lowering pass of an enabled pipeline. Halide's CUDA runtime caps a thread's
 * registers and a block's shared memory, so Spillway launches CUDA kernels itself.
 *
 * Halide normally compiles kernels after all custom passes. This pass has it do so early, and so sees each kernel's PTX
 * and final arguments. It finishes the PTX (ptx_text.h), replaces Halide's launches by calls of our runtime, and then
 * adds the set-up that the host's calls share (emit/prologue.h). Halide still launches OpenCL kernels.
 */

#include "lowering/ir/ir.h"
#include <memory>

namespace spillway::lowering {

class Offload : public IRMutator {
public:
    /** Adds this pass to a Func or a Pipeline, of which `output` must be an output. */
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

/** Returns a Target that is updated whenever `func`, or a copy of it, is lowered.
 *
 * Compiling a kernel needs the target, and Halide does not tell it to a custom pass. But the first step of Halide's
 * lowering evaluates `target_has_feature` and its kin in every Expr of every Func. That includes a schedule's
 * estimates, which never reach the generated code. So this plants an estimate that asks about each feature, and keeps
 * the answers. */
std::shared_ptr<const Target> watch_target(Function &func);

/** Makes it an error to allocate a device buffer while a CUDA graph is being captured. Such a buffer goes back to
 * Halide when the call returns, and a CUDA graph that had captured the call would go on using it. */
Stmt refuse_graphs_with_own_buffers(const Stmt &pipeline);

}  // namespace spillway::lowering

#endif
