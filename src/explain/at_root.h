#ifndef SPILLWAY_EXPLAIN_AT_ROOT_H
#define SPILLWAY_EXPLAIN_AT_ROOT_H

#include "lowering/ir/ir.h"

namespace spillway::explaining {

/** A copy of a pipeline that is not enabled, lowered for the host with the `fused` Funcs at the root, and with them
 * those that kernels store in Heap. It is only for sizes. Undefined if Halide refuses it. */
lowering::Stmt lower_at_root(const std::vector<lowering::Function> &outputs, std::set<std::string> fused);

}  // namespace spillway::explaining

#endif
