#ifndef SPILLWAY_SPARSE_RUN_SHELF_H
#define SPILLWAY_SPARSE_RUN_SHELF_H

#include <algorithm>
#include <memory>
#include <vector>

#include "sparse/pack/format.h"

namespace spillway::sparse {

/** A layer's packed copies. Calls share one from when it is made, but it stays only once a pass on it has
 * succeeded, so one that fails or is only queried leaves nothing behind. It goes once its pass has long run only on
 * others. Its owner's lock guards it. */
template<typename Copy>
class Shelf {
public:
    /** `make` returns a shared_ptr. */
    template<typename Make>
    std::shared_ptr<Copy> take(const Format &format, Make make) {
        Place &place = place_of(format);
        std::shared_ptr<Copy> copy = place.in_use.lock();
        if (!copy) {
            place.in_use = copy = make();
        }
        return copy;
    }

    /** After each run. */
    void keep(const Format &format, const std::shared_ptr<Copy> &copy) {
        place_of(format) = {copy, copy};
    }

    /** Before `keep`. */
    void count_run(Pass pass) {
        // Packing takes as long as some tens of runs, so a copy that is needed more often than this is worth keeping.
        constexpr int most_idle_runs = 32;
        for (auto &[key, place] : places) {
            if (std::get<Pass>(key) == pass && place.kept && ++place.idle_runs > most_idle_runs) {
                place = {};
            }
        }
    }

    void drop(Pass pass) {
        for (auto &[key, place] : places) {
            if (std::get<Pass>(key) == pass) {
                place = {};
            }
        }
    }

    int64_t bytes() const {
        int64_t total = 0;
        for (const auto &[key, place] : places) {
            total += place.kept ? place.kept->bytes() : 0;
        }
        return total;
    }

private:
    struct Place {
        std::weak_ptr<Copy> in_use;
        std::shared_ptr<Copy> kept;
        int idle_runs = 0;
    };

    Place &place_of(const Format &format) {
        const FormatKey key = format.key();
        const auto found =
            std::find_if(places.begin(), places.end(), [&](const auto &each) { return each.first == key; });
        return found != places.end() ? found->second : places.emplace_back(key, Place()).second;
    }

    std::vector<std::pair<FormatKey, Place>> places;
};

}  // namespace spillway::sparse

#endif
