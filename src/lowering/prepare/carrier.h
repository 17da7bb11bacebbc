#ifndef SPILLWAY_LOWERING_PREPARE_CARRIER_H
#define SPILLWAY_LOWERING_PREPARE_CARRIER_H

/** \file
 * A *carrier* is a stock memory type that a Func is given only so that its allocation gets through Halide's lowering to
 * our pass, unmerged and at its exact size. In a kernel it is Stack, which Halide does not merge when it fuses the
 * loops over threads, and in a parallel loop it is Heap. A Mark remembers what the schedule really asked for. This is
 * the part of Spillway that depends most on Halide's version.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** What became of a Func that may be read only up to a loaded length. */
struct Raggedness {
    /** Whether each of its rows is computed only up to that row's length. */
    bool is_shortened = false;
    bool has_long_rows = false;
    /** The Vars along which its storage can be as short too, each with its estimate, if it has one. */
    std::map<std::string, Expr> sized;
    /** Why it keeps its bound, though some read stops at a length. */
    std::string obstacle;
};

/** What the schedule said of a Func whose storage we place. */
struct Mark {
    Halide::MemoryType requested;
    /** Stored outside the loop that it is computed in, so its values outlive an iteration. */
    bool slides;
    /** The schedule itself said Global, where `requested` may also be an Option's doing. */
    bool insists_on_pool = false;
    /** Why the Func is Halide's to place after all; empty if it is ours. */
    std::string reason_to_leave;
    /** Its allocations say nothing of their size, which has to be found from their indices. */
    bool is_size_forgotten = false;
    /** The schedule gives every extent, so no loop changes its size. */
    bool is_size_scheduled = false;
    /** Whether the Func is Global only because Options::adopt_heap has made it so. */
    bool is_adopted = false;
    /** Whether its sliding window was turned off, because Halide would get it wrong (windows.h). */
    bool is_window_stopped = false;
    Raggedness ragged = {};
};

using Marks = std::map<std::string, Mark>;

bool is_global(Halide::MemoryType type);
bool is_private(Halide::MemoryType type);

/** Who owns an allocation: a task of a CPU parallel loop, a GPU block, or a GPU thread. */
enum class Level { Task, Block, Thread };

/** Changes the Func's schedule so that its allocations reach our pass. With `forgets_size`, they come with no size. */
void attach_carrier(Function &func, Level level, bool forgets_size);

/** Whether this Func is part of a pipeline that has been enabled. */
bool has_carrier(const Function &func);

/** Whether a buffer holds a Func's values, and not Halide's bookkeeping about them. */
bool stores_func(const std::string &buffer);

/** The mark of the Func that an allocation stores, or null if it is not ours to place. */
const Marks::value_type *find_mark(const Marks &marks, const Allocate *allocation);

/** Removes what attach_carrier did to the sizes. */
Stmt reveal_sizes(const Stmt &pipeline);

/** Halide lifts what a lane allocates to the top of its loop, away from the names in its size, and then hoists
 * parts of that size further. Once the allocations are gone, this removes those parts. */
Stmt drop_sizes_of_lanes(const Stmt &pipeline);

/** Gives back to Halide the carried allocations that turned out to be in no kernel or parallel loop. */
Stmt detach_carriers(const Stmt &pipeline, const Marks &marks);

}  // namespace spillway::lowering

#endif
