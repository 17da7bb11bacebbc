#ifndef SPILLWAY_LOWERING_CAPTURE_ALLOCATION_H
#define SPILLWAY_LOWERING_CAPTURE_ALLOCATION_H

/** \file
 * The record of one allocation that has been taken out of a kernel or a parallel loop. `capture` fills in its accesses
 * and its lifetime, `size` adds its Size, and `plan` reads it to decide where it goes. Its *owner* is the block, thread
 * or task that has one copy of it.
 */

#include "lowering/ir/context.h"
#include "lowering/plan/packing.h"
#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

struct Access {
    Probe index;
    bool is_store;
};

/** The elements that one owner needs: the maximum over all blocks, threads or tasks. The
 * expressions are 64-bit, and can be evaluated just before the launch. */
struct Size {
    /** The size itself. If there are probes, this is a variable that the code of emit/measure.h defines. */
    Expr count;
    /** No less than the size. Undefined if only measuring can tell. */
    Expr bound;
    /** No more than the size, and so the value that measuring starts from. */
    Expr at_least;
    /** What to measure if `bound` is far above `at_least`. */
    std::vector<Probe> probes;
};

struct Allocation {
    std::string name;  // unique, unlike Halide's
    std::string func;
    Mark mark;
    Type type;
    Level level = Level::Task;

    Probe declared;  // the elements that Halide asked for; its value may be undefined
    int padding = 0;
    std::vector<Access> accesses;  // in kernels only
    Lifetime lifetime;
    Size size;

    int widest_lanes = 1;   // of any dense access
    int aligned_lanes = 1;  // of any dense access that is aligned to its own width
    bool is_atomic = false;
    bool needs_compare_and_swap = false;
};

}  // namespace spillway::lowering

#endif
