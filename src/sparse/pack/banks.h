#ifndef SPILLWAY_SPARSE_PACK_BANKS_H
#define SPILLWAY_SPARSE_PACK_BANKS_H

/** \file
 * Avoids shared memory bank conflicts in a GPU's product. Each nonzero's column decides which bank of the panel its
 * thread reads, and a thread may sum its nonzeros in any order. So the packer orders each thread's *walk*, its list of
 * nonzeros, such that threads which read together mostly use different banks.
 */

#include <cstdint>
#include <vector>

namespace spillway::sparse {

struct WalkStep {
    int32_t column;
    /** -1 for padding. */
    int32_t tile;
};

using Walk = std::vector<WalkStep>;

/** Reorders each of a warp's walks, which are equally long and whose columns are places in a panel. Eight threads read
 * shared memory together, the even ones one half of a place while the odd ones read the other. So each four of those
 * should be in different banks at each step. Padding gets one of the four places from `first_zero`. */
void avoid_bank_conflicts(std::vector<Walk> &walks, int32_t first_zero);

}  // namespace spillway::sparse

#endif
