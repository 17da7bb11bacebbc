#include "lowering/plan/layout.h"

#include <algorithm>

#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

/** Sums and products of sizes saturate here, far above any device's memory and far below overflow. */
constexpr int64_t largest_count = int64_t{1} << 44;

int alignment_of(const Arena &arena) {
    int alignment = 1;
    for (const Packed &member : arena.members) {
        alignment = std::max(alignment, member.alignment);
    }
    return alignment;
}

ArenaLayout stack_members(const Arena &arena, const std::vector<Allocation> &allocations,
                          const std::vector<Expr> &counts, Bindings &bindings) {
    ArenaLayout layout;
    std::vector<Expr> ends;
    Expr top = int64(0);
    for (const Packed &member : arena.members) {
        const Allocation &allocation = allocations[member.id];
        const Expr count = max(min(counts[member.id], int64(largest_count)), 0) + allocation.padding;
        Expr floor = int64(0);
        for (const size_t other : member.below) {
            floor = max(floor, ends[other]);
        }
        const Expr bytes = bindings.bind("bytes", round_up(count * allocation.type.bytes(), member.alignment));
        const Expr offset = bindings.bind("offset", round_up(floor, member.alignment));
        layout.slices.push_back({offset, bytes});
        ends.push_back(bindings.bind("end", offset + bytes));
        top = bindings.bind("top", max(top, ends.back()));
    }
    layout.owner_bytes = bindings.bind("owner_bytes", round_up(top, alignment_of(arena)));
    return layout;
}

}  // namespace

SliceLayout lay_out(const Version &version, const std::vector<Allocation> &allocations, const std::vector<Expr> &counts,
                    const Expr &threads, Bindings &bindings, const Expr &reserved) {
    SliceLayout layout{{}, reserved, int64(0)};
    bool has_pool = false;
    for (const Arena &arena : version.arenas) {
        const bool in_pool = arena.space == Space::Pool;
        const bool has_slices = arena.level != Level::Thread && arena.chunk == 0;
        const int alignment = in_pool && !has_slices ? runtime::slice_alignment : alignment_of(arena);
        Expr &total = in_pool ? layout.slot_bytes : layout.shared_bytes;
        ArenaLayout part = stack_members(arena, allocations, counts, bindings);
        const Expr owners = arena.level == Level::Thread ? int64(threads) : int64(1);
        part.slot_bytes = bindings.bind("arena_bytes", round_up(part.owner_bytes * owners, alignment));
        part.start = bindings.bind("start", round_up(total, alignment));
        total = bindings.bind("total", part.start + part.slot_bytes);
        layout.arenas.push_back(part);
        has_pool = has_pool || in_pool;
    }
    if (has_pool) {
        // Drivers refuse an empty buffer, and the kernel takes the pool as an argument all the same.
        layout.slot_bytes = bindings.bind("slot_bytes", max(layout.slot_bytes, runtime::slice_alignment));
    }
    return layout;
}

int slice_alignment_of(const Allocation &allocation) {
    // Rows are often short, so they take only what a host's cache line and widest vector need.
    constexpr int row_alignment = 64;
    const bool is_narrow = allocation.widest_lanes * allocation.type.bytes() <= row_alignment;
    return !allocation.mark.ragged.sized.empty() && is_narrow ? row_alignment : runtime::slice_alignment;
}

std::vector<Expr> counts_of(const std::vector<Allocation> &allocations) {
    std::vector<Expr> counts;
    counts.reserve(allocations.size());
    for (const Allocation &allocation : allocations) {
        counts.push_back(allocation.size.count);
    }
    return counts;
}

}  // namespace spillway::lowering
