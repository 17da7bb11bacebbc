#ifndef SPILLWAY_LOWERING_SIZE_SIZES_H
#define SPILLWAY_LOWERING_SIZE_SIZES_H

#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** Works out an allocation's Size, in closed form where there is one. `host` encloses the launch. */
Size size_of(const Allocation &allocation, const Scratch &scratch, const Context &host, Estimator &estimator);

/** Whether a bound is near enough to a value that is reached to be used in place of the maximum. */
Expr is_close(const Expr &bound, const Expr &reached);

}  // namespace spillway::lowering

#endif
