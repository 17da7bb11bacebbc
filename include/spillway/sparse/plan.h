#ifndef SPILLWAY_SPARSE_PLAN_H
#define SPILLWAY_SPARSE_PLAN_H

#include <cstdint>
#include <iosfwd>

#pragma GCC visibility push(default)
namespace spillway::sparse {

enum class Pass {
    Forward,  // Y = X Wᵀ
    GradA,    // dX = dY W
    GradW,    // dW = dYᵀ X, at W's entries
};

/** A way to run a pass. Layer::schedules lists those that a layer has. Later releases may add more. */
enum class Schedule {
    Automatic,   // the planner's choice
    Rows,        // each row is visited whole
    Partitions,  // rows are cut so that the inputs in use stay in the nearest cache, or in shared memory
    Panels,      // on a GPU: each block first copies its samples, to shared memory or the pool
    Lanes,       // rows, not samples, fill the vectors
    Blocks,      // the rows of a block share each load
    Dense,       // every entry is computed; a sample with Inf or NaN is then done again, on W's own entries
    Tiles,       // of a frozen layer on CUDA: dense tiles are rebuilt, and multiplied on tensor cores
};

/** How one pass runs at one batch size. */
struct Plan {
    Pass pass = Pass::Forward;
    Schedule schedule = Schedule::Automatic;
    /** The copy of W, or of its pattern, that the layer keeps for this plan. */
    int64_t packed_bytes = 0;
    /** The most that the pass holds beside that while it runs. */
    int64_t scratch_bytes = 0;
};

/** Each prints one line, which is meant for people to read. */
// @{
std::ostream &operator<<(std::ostream &out, Pass pass);
std::ostream &operator<<(std::ostream &out, Schedule schedule);
std::ostream &operator<<(std::ostream &out, const Plan &plan);
// @}

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
