#ifndef SPILLWAY_LOWERING_RAGGED_REWRITE_H
#define SPILLWAY_LOWERING_RAGGED_REWRITE_H

#include "lowering/prepare/carrier.h"
#include "lowering/ragged/rows.h"

namespace spillway::lowering {

/** Makes the change that shorten.h shows to a Func and to its readers, and notes it in `result`. If the Func
 * `is_sized`, its storage along the dimension is left for the pass to choose. */
void rewrite_as_rows(Function &func, size_t dimension, const Rows &rows, bool is_sized,
                     const std::vector<Reader> &readers, Motions &motions, Raggedness &result);

}  // namespace spillway::lowering

#endif
