#ifndef SPILLWAY_LOWERING_EMIT_HOST_CALLS_H
#define SPILLWAY_LOWERING_EMIT_HOST_CALLS_H

/** \file
 * Builders for the IR with which host code calls Spillway's runtime or Halide's, and reports a failure.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

Expr pointer(const std::string &name);
Expr user_context();
Expr make_array(const std::vector<Expr> &values);

Stmt run(const std::string &function, const std::vector<Expr> &args);

/** Calls one of our functions that can fail. `cleanup` runs before the result is looked at. */
Stmt run_checked(const std::string &function, const std::vector<Expr> &args, const Stmt &cleanup = Stmt());

/** Returns `code` from the pipeline, after passing the message's parts to Halide's error handler. */
Stmt fail_unless(const Expr &condition, const Expr &code, const std::vector<Expr> &message);

}  // namespace spillway::lowering

#endif
