#ifndef SPILLWAY_LOWERING_CAPTURE_TIMELINE_H
#define SPILLWAY_LOWERING_CAPTURE_TIMELINE_H

/** \file
 * Finds when each of a kernel's allocations is live, so that those which are never live together can share space.
 * Halide hoists allocations to the top of a kernel, so lifetimes come from the accesses and not from Allocate and Free.
 * A block's lifetimes are counted in barriers, because between two barriers its threads may be at different statements.
 */

#include <algorithm>

#include "lowering/capture/allocation.h"

namespace spillway::lowering {

/** Records accesses, barriers and serial loops in the order in which a visitor meets them. */
class Timeline {
public:
    void next_statement() {
        now++;
    }

    void barrier() {
        barriers.push_back(now++);
    }

    void access(size_t allocation) {
        accesses.push_back({allocation, now});
    }

    size_t begin_loop() const {
        return accesses.size();
    }

    void end_loop(size_t begin) {
        if (begin < accesses.size()) {
            loops.push_back({accesses[begin].time, accesses.back().time});
        }
    }

    Lifetime lifetime(size_t allocation, const Allocation &about) const {
        std::vector<int> times;
        for (const Event &event : accesses) {
            if (event.allocation == allocation) {
                times.push_back(event.time);
            }
        }
        if (times.empty()) {
            return {};
        }
        // Values that enter or leave a loop, or slide along it, are live over its back edge.
        Lifetime life{times.front(), times.back()};
        for (const Lifetime &loop : loops) {
            const auto inside = [&](int time) { return loop.overlaps({time, time}); };
            if (std::any_of(times.begin(), times.end(), inside) &&
                (about.mark.slides || !inside(times.front()) || !inside(times.back()))) {
                life = {std::min(life.first, loop.first), std::max(life.last, loop.last)};
            }
        }
        return about.level == Level::Thread ? life : Lifetime{barriers_before(life.first), barriers_before(life.last)};
    }

private:
    struct Event {
        size_t allocation;
        int time;
    };

    int barriers_before(int time) const {
        return static_cast<int>(std::lower_bound(barriers.begin(), barriers.end(), time) - barriers.begin());
    }

    int now = 0;
    std::vector<Event> accesses;
    std::vector<int> barriers;
    std::vector<Lifetime> loops;
};

}  // namespace spillway::lowering

#endif
