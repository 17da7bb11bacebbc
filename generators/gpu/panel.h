#ifndef SPILLWAY_GENERATORS_GPU_PANEL_H
#define SPILLWAY_GENERATORS_GPU_PANEL_H

#include "gpu/scratch.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {

/** A strip of some features, which a block copies as they are stored. Each has a place, where its samples are adjacent.
 * What is asked of it happens in that order, with barriers between. */
class GpuPanel {
public:
    /** It is a Func of `given` too, of which the first is the strip. Counts and firsts may depend on those. */
    GpuPanel(Halide::Type stored, const KernelShape &kernel_shape, std::vector<Var> given, const Expr &places);

    struct Features {
        /** A multiple of gpu::copied_features. */
        Expr first;
        /** Whole panel_steps, and the most that it can be. */
        Expr count;
        Expr most;
    };

    /** Those past the operand's last sample or feature hold some other. */
    void copy(const Operand &source, const Features &features, const Expr &first_place);

    /** Fills one place in each bank with zeros. */
    void clear_places(const Expr &first_place);

    /** In the first `places`. */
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
