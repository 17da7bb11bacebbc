#ifndef SPILLWAY_LOWERING_PLAN_RANKING_H
#define SPILLWAY_LOWERING_PLAN_RANKING_H

#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** The allocations' Funcs in the order in which they leave shared memory: those that could never
 * fit in `limit` bytes, then those with the fewest accesses per byte. */
std::vector<std::string> rank_for_spilling(const std::vector<const Allocation *> &allocations, int64_t limit,
                                           Estimator &estimator);

}  // namespace spillway::lowering

#endif
