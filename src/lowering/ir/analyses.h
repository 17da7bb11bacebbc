#ifndef SPILLWAY_LOWERING_IR_ANALYSES_H
#define SPILLWAY_LOWERING_IR_ANALYSES_H

/** \file
 * Two analyses that Halide does not provide: fast evaluation of an index at given values, and a stable hash of a
 * launch.
 */

#include "lowering/ir/ir.h"
#include <optional>

namespace spillway::lowering {

/** Evaluates an index or a condition at these values of its variables, far faster than the simplifier would. Returns
 * nothing if it needs another variable, or is more than plain arithmetic. */
std::optional<int64_t> evaluate_at(const Expr &e, const std::map<std::string, int64_t> &values);

/** A hash of a launch's code that is the same in every process, so that a saved tuning can find its launch again. The
 * names that Halide makes up depend on what was compiled before, and it orders operands and lets by them. So the hash
 * is a sum over the nodes, which ignores both their order and their names. */
uint64_t fingerprint_of(const Stmt &launch);

}  // namespace spillway::lowering

#endif
