#ifndef SPILLWAY_EXAMPLES_PIPELINES_H
#define SPILLWAY_EXAMPLES_PIPELINES_H

/** \file
 * Pipelines whose fused stages strain shared memory, each under several schedules. The demo and the
 * tests share them. None calls spillway::enable.
 */

#include <spillway/spillway.h>

namespace spillway::workloads {

inline constexpr Halide::TailStrategy guard = Halide::TailStrategy::GuardWithIf;

struct PipelineSchedule {
    enum Kind {
        Reference,  // stage by stage, on the CPU, in the plainest way
        RootOnCpu,  // stage by stage, in parallel loops
        Root,       // stage by stage, on the GPU
        Rival,      // on the GPU, as well as stock Halide can within 48 KB, where that is none of these
        Fused,      // in one kernel
        FusedOnCpu  // in the tasks of one parallel loop
    };

    Kind kind = Reference;
    /** Where fused stages are stored. */
    Halide::MemoryType memory = MemoryType::Global;
    /** A ragged Func is written as an update that stops at its length, which is how stock Halide skips the rest. */
    bool stops_by_hand = false;
    /** At the root, a ragged Func has one value for each element of all the segments. */
    bool is_packed = false;
};

/** `stages` cross-shaped stencils of radius `radius` over a uint32 image, in square tiles. */
Halide::Func stencil_chain(const Halide::Func &input, int stages, int radius, const PipelineSchedule &schedule,
                           int tile = 64);

/** A separable box sum over a uint32 image, in 32x32 tiles. */
Halide::Func box_blur(const Halide::Func &input, const Halide::Expr &radius, const PipelineSchedule &schedule);

/** A 5x5 median of a uint8 image, by a 256-bin histogram for each thread. */
Halide::Func median(const Halide::Func &input, const PipelineSchedule &schedule);

/** Attention of each query over all keys, with one block or task for each query's row of scores.
 * `queries`, `keys` and `values` are (feature, position), with `features` features. */
Halide::Func attention(const Halide::Func &queries, const Halide::Func &keys, const Halide::Func &values, int features,
                       const Halide::Expr &length, const PipelineSchedule &schedule);

/** Non-local means of a float image, with 3x3 patches and a search window of radius `reach`, in
 * 16x16 tiles. A tile holds its distances for every offset in the window. */
Halide::Func non_local_means(const Halide::Func &input, int reach, const PipelineSchedule &schedule);

}  // namespace spillway::workloads

#endif
