#ifndef SPILLWAY_LOWERING_RAGGED_OBSTACLES_H
#define SPILLWAY_LOWERING_RAGGED_OBSTACLES_H

/** \file
 * Words for `explain` about a Func whose reads were not proved to stop at a length. Nothing here changes a pipeline, so
 * it may guess at what the author meant.
 */

#include "lowering/ragged/reach.h"

namespace spillway::lowering {

/** Empty unless some read looks as if it was meant to stop at a length. */
std::string find_obstacle(const std::vector<Reach> &reaches, Symbols &symbols);

}  // namespace spillway::lowering

#endif
