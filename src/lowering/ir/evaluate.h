#ifndef SPILLWAY_LOWERING_IR_EVALUATE_H
#define SPILLWAY_LOWERING_IR_EVALUATE_H

#include <optional>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** An index or a condition at these values of its variables, far faster than the simplifier finds it. Empty if it needs
 * another variable, or is more than plain arithmetic. */
std::optional<int64_t> evaluate_at(const Expr &e, const std::map<std::string, int64_t> &values);

}  // namespace spillway::lowering

#endif
