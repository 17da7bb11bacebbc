#ifndef SPILLWAY_LOWERING_PLAN_LAYOUT_H
#define SPILLWAY_LOWERING_PLAN_LAYOUT_H

/** \file
 * Turns a Version into sizes and offsets in bytes. They are 64-bit expressions that the host evaluates before each
 * launch, since sizes may depend on the pipeline's arguments. A *slice* is one owner's copy of one allocation.
 *
 * A pool holds its arenas one after another, each with a part for every slot:
 *
 *     | arena 0: slot 0, slot 1, ... | arena 1: slot 0, slot 1, ... |
 *
 * Shared memory is laid out as a pool of one slot.
 */

#include "lowering/plan/versions.h"

namespace spillway::lowering {

/** One owner's part of an allocation, within that owner's part of the arena. */
struct Slice {
    Expr offset;
    Expr bytes;
};

struct ArenaLayout {
    std::vector<Slice> slices;  // for each member
    Expr owner_bytes;           // of one block, thread or task
    Expr slot_bytes;            // of all the owners in a slot
    Expr start;                 // the slot_bytes of the arenas before it, in its Space
};

struct SliceLayout {
    std::vector<ArenaLayout> arenas;
    Expr shared_bytes;
    Expr slot_bytes;
};

/** `counts` holds the elements of each allocation. The first `reserved` bytes of shared memory are not ours. */
SliceLayout lay_out(const Version &version, const std::vector<Allocation> &allocations, const std::vector<Expr> &counts,
                    const Expr &threads, Bindings &bindings, const Expr &reserved = int64(0));

/** The alignment in bytes of a block's or a task's contiguous slice of a pool. */
int slice_alignment_of(const Allocation &allocation);

std::vector<Expr> counts_of(const std::vector<Allocation> &allocations);

}  // namespace spillway::lowering

#endif
