#ifndef SPILLWAY_LOWERING_SIZE_CANCEL_H
#define SPILLWAY_LOWERING_SIZE_CANCEL_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** An equal expression, with sums pushed inside min and max so that `variable` cancels where it can.
 * Interval analysis of it sees, for one, that a clamped window is no wider than the window:
 *
 *     min(x + 9, w) - max(x, 0)  ->  min(min(9, x + 9), min(w - x, w))
 */
Expr cancel_through_clamps(const Expr &e, const std::string &variable);

}  // namespace spillway::lowering

#endif
