#ifndef SPILLWAY_SPARSE_RUN_SHELF_H
#define SPILLWAY_SPARSE_RUN_SHELF_H

#include <map>
#include <memory>

#include "sparse/pack/format.h"

namespace spillway::sparse {

/** A layer's packed copies. Calls share one from when it is made, but it stays only once a pass on it has
 * succeeded, so one that fails or is only queried leaves nothing behind. Its owner's lock guards it. */
template<typename Copy>
class Shelf {
public:
    struct Taken {
        std::shared_ptr<Copy> copy;
        bool is_kept;
    };

    /** `make` returns a shared_ptr. */
    template<typename Make>
    Taken take(const Format &format, Make make) {
        Place &place = places[format.key()];
        std::shared_ptr<Copy> copy = place.in_use.lock();
        if (!copy) {
            place.in_use = copy = make();
        }
        return {copy, place.kept != nullptr};
    }

    void keep(const Format &format, const std::shared_ptr<Copy> &copy) {
        places[format.key()] = {copy, copy};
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
    };

    std::map<FormatKey, Place> places;
};

}  // namespace spillway::sparse

#endif
