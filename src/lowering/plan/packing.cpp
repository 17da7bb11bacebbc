#include "lowering/plan/packing.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

struct Placed {
    PackingItem item;
    int64_t offset;

    int64_t end() const {
        return offset + item.estimated_bytes;
    }
};

/** Puts each item in turn in the lowest gap that holds it. The result is sorted by offset. */
std::vector<Placed> first_fit(const std::vector<PackingItem> &items) {
    std::vector<Placed> placed;
    for (const PackingItem &item : items) {
        int64_t offset = 0;
        for (const Placed &other : placed) {
            if (other.item.lifetime.overlaps(item.lifetime) && offset + item.estimated_bytes > other.offset) {
                offset = std::max(offset, (other.end() + item.alignment - 1) / item.alignment * item.alignment);
            }
        }
        const auto above = [&](const Placed &other) { return other.offset > offset; };
        placed.insert(std::find_if(placed.begin(), placed.end(), above), {item, offset});
    }
    return placed;
}

int64_t height(const std::vector<Placed> &placed) {
    int64_t highest = 0;
    for (const Placed &each : placed) {
        highest = std::max(highest, each.end());
    }
    return highest;
}

}  // namespace

std::vector<Packed> pack(std::vector<PackingItem> items) {
    // Neither order is always the better: by time suits chains, and by size suits mixed sizes.
    std::stable_sort(items.begin(), items.end(),
                     [](const PackingItem &a, const PackingItem &b) { return a.lifetime.first < b.lifetime.first; });
    const std::vector<Placed> by_time = first_fit(items);
    std::stable_sort(items.begin(), items.end(),
                     [](const PackingItem &a, const PackingItem &b) { return a.estimated_bytes > b.estimated_bytes; });
    const std::vector<Placed> by_size = first_fit(items);
    const std::vector<Placed> &best = height(by_time) < height(by_size) ? by_time : by_size;

    std::vector<Packed> packed;
    for (const Placed &each : best) {
        std::vector<size_t> below;
        for (size_t i = 0; i < packed.size(); i++) {
            if (best[i].item.lifetime.overlaps(each.item.lifetime)) {
                below.push_back(i);
            }
        }
        packed.push_back({each.item.id, each.item.alignment, below});
    }
    return packed;
}

}  // namespace spillway::lowering
