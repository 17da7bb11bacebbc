#ifndef SPILLWAY_LOWERING_PLAN_PACKING_H
#define SPILLWAY_LOWERING_PLAN_PACKING_H

/** \file
 * Decides which allocations share space, from their lifetimes. Their true sizes may be known only at run time, so the
 * result is not a list of offsets. It says which allocations lie below each one, and layout.h derives the offsets from
 * that. This file is plain data, free of IR.
 */

#include <cstddef>
#include <cstdint>
#include <vector>

namespace spillway::lowering {

/** The first and the last step at which an allocation holds values. */
struct Lifetime {
    int first = 0;
    int last = 0;

    bool overlaps(const Lifetime &other) const {
        return first <= other.last && other.first <= last;
    }
};

struct PackingItem {
    size_t id;
    Lifetime lifetime;
    int64_t estimated_bytes;
    int alignment;
};

/** An item starts where the highest of those below it ends. */
struct Packed {
    size_t id;
    int alignment;
    std::vector<size_t> below;  // positions in the result, all earlier than this one
};

/** Orders items that are live together from the bottom up. The order suits the estimates, but keeps
 * live items apart whatever their sizes turn out to be. */
std::vector<Packed> pack(std::vector<PackingItem> items);

}  // namespace spillway::lowering

#endif
