#ifndef SPILLWAY_LOWERING_IR_ANALYSES_H
#define SPILLWAY_LOWERING_IR_ANALYSES_H

/** \file
 * Questions about IR that more than one step asks.
 */

#include "lowering/ir/ir.h"
#include <optional>

namespace spillway::lowering {

/** An index or a condition at these values of its variables, far faster than the simplifier finds it. Empty if it needs
 * another variable, or is more than plain arithmetic. */
std::optional<int64_t> evaluate_at(const Expr &e, const std::map<std::string, int64_t> &values);

/** A hash of a launch's code that is the same in every process. The names that Halide makes up depend on what was
 * compiled before, and it orders operands and lets by them. So this is a sum over the nodes, without their names. */
uint64_t fingerprint_of(const Stmt &launch);

}  // namespace spillway::lowering

#endif
