#ifndef SPILLWAY_LOWERING_SIZE_SIZES_H
#define SPILLWAY_LOWERING_SIZE_SIZES_H

#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** Works out the Size of each Func's allocation, in closed form where there is one. `host` encloses the launch. */
void find_sizes(std::vector<Allocation> &allocations, const Scratch &scratch, const Context &host);

/** Whether a bound is near enough to a value that is reached to be used in place of the maximum. */
Expr is_close(const Expr &bound, const Expr &reached);

}  // namespace spillway::lowering

#endif
