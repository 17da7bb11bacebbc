#ifndef SPILLWAY_LOWERING_PASS_H
#define SPILLWAY_LOWERING_PASS_H

/** \file
 * The lowering pass that moves fused Funcs into bounded memory. A *launch* is a GPU kernel or an outermost parallel
 * loop. Halide's Heap gives every block of a grid its own storage, so its memory grows with the image. This pass
 * instead gives a launch one buffer, the *pool*, which is divided into equal *slots*. A slot holds the Funcs of one
 * block or task at a time and is then reused by the next, so the pool grows only with the number of blocks that run at
 * once.
 *
 * Each launch goes through the steps in the folders beside this file: `capture` takes its allocations out, `size`
 * bounds them, `plan` places them, and `emit` builds the new IR.
 */

#include "lowering/capture/launches.h"
#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** The first custom lowering pass that `enable` adds, and Offload is the last. One object serves every compile of its
 * pipeline, so it keeps no state between them. */
class PoolPass : public IRMutator {
public:
    PoolPass(Marks placed, Options chosen, std::vector<Function> outputs, LaunchRecords listener = nullptr)
        : marks(std::move(placed)), options(std::move(chosen)), originals(std::move(outputs)), records(listener) {}

    using IRMutator::mutate;
    Stmt mutate(const Stmt &pipeline) override;

    const Marks marks;
    const Options options;
    /** Copies of the outputs from before they were enabled. */
    const std::vector<Function> originals;

private:
    /** The ragged Funcs in `unmeasured` keep their bounds. */
    Stmt expand_kernel(const For *loop, const Context &host, std::set<std::string> unmeasured) const;
    Stmt expand_tasks(const For *loop, const Context &host, Share share, const std::set<std::string> &unmeasured) const;
    void report(const LaunchRecord &record) const;

    LaunchRecords records;
};

/** Null if the pipeline with these passes is not enabled. */
const PoolPass *find_pass(const std::vector<CustomLoweringPass> &passes);

}  // namespace spillway::lowering

#endif
