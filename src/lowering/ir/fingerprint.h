#ifndef SPILLWAY_LOWERING_IR_FINGERPRINT_H
#define SPILLWAY_LOWERING_IR_FINGERPRINT_H

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** A hash of a launch's code that is the same in every process. The names that Halide makes up depend on what was
 * compiled before, and it orders operands and lets by them. So this is a sum over the nodes, without their names. */
uint64_t fingerprint_of(const Stmt &launch);

}  // namespace spillway::lowering

#endif
