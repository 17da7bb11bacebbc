#ifndef SPILLWAY_LOWERING_OFFLOAD_TARGET_H
#define SPILLWAY_LOWERING_OFFLOAD_TARGET_H

/** \file
 * Halide does not tell a custom pass the target, and compiling a kernel needs it. But the first step of Halide's
 * lowering answers `target_has_feature` and its kin in every Expr of every Func, a schedule's estimates among them,
 * and those never reach the generated code. So an estimate is planted that puts the questions and keeps the answers.
 */

#include <memory>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** From now on, the result is the target of the latest lowering of `func` or of a copy of it. */
std::shared_ptr<const Target> watch_target(Function &func);

}  // namespace spillway::lowering

#endif
