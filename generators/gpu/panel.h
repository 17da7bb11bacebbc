#ifndef SPILLWAY_GENERATORS_GPU_PANEL_H
#define SPILLWAY_GENERATORS_GPU_PANEL_H

/** \file
 * A GPU's *panel*: one strip of the batch for a range of features, which a block's threads copy together. The block
 * loads each input from the operand once, and its nonzeros then read the panel in any order, in shared memory if it
 * fits there. Values keep their stored type, so 16-bit ones take half the space.
 */

#include "gpu/scratch.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {

/** Builds a panel's Func. Each feature has a place, where its samples are adjacent. Each call of `copy` or `clear_...`
 * adds an update, and those run in the order of the calls, with barriers between. */
class GpuPanel {
public:
    /** The panel's Func also takes the Vars in `given`, of which the first is the strip. The ranges of features to copy
     * may depend on them. */
    GpuPanel(Halide::Type stored, const KernelShape &kernel_shape, std::vector<Var> given, const Expr &places);

    struct Features {
        /** A multiple of gpu::copied_features. */
        Expr first;
        /** Whole panel_steps, and the most that it can be. */
        Expr count;
        Expr most;
    };

    /** Copies features to the places from `first_place`. Positions past the operand's last sample or feature get some
     * other value of the operand. */
    void copy(const Operand &source, const Features &features, const Expr &first_place);

    /** Fills one place in each bank with zeros. */
    void clear_places(const Expr &first_place);

    /** Zeroes the samples past the end of the batch, in the first `places` places. */
    void clear_samples_from(const Expr &batch, const Expr &places);

    /** Its vectors go by (vector of the strip, place). */
    Halide::FuncRef operator()(const Expr &its_lane, const Expr &its_vector) const;

    void schedule(const Halide::LoopLevel &level, Halide::MemoryType scratch);

private:
    void copy_each_place(const Operand &source, const Features &features, const Expr &first_place);
    void copy_in_fours(const Operand &source, const Features &features, const Expr &first_place);
    Halide::Stage spread_last_update(const Halide::RVar &lanes, const Halide::RVar &threads);

    KernelShape shape;
    int vectors;
    std::vector<Var> outer;
    Expr first_sample;
    Expr length;  // in vectors
    Var lane{"lane"}, vector{"vector"};
    Func panel{"panel"};
};

}  // namespace spillway::sparse::stages

#endif
