#include <spillway/sparse/plan.h>

#include <array>
#include <ostream>

#include "sparse/plan/kernel.h"

namespace spillway::sparse {

std::ostream &operator<<(std::ostream &out, Pass pass) {
    constexpr std::array names = {"forward", "gradA", "gradW"};
    return out << names.at(static_cast<size_t>(pass));
}

std::ostream &operator<<(std::ostream &out, Schedule schedule) {
    return out << name_of(schedule);
}

std::ostream &operator<<(std::ostream &out, const Plan &plan) {
    return out << plan.pass << ": " << plan.schedule << ", " << plan.packed_bytes << " bytes packed, at most "
               << plan.scratch_bytes << " of scratch";
}

}  // namespace spillway::sparse
