#ifndef SPILLWAY_LOWERING_EMIT_OPENCL_TEXT_H
#define SPILLWAY_LOWERING_EMIT_OPENCL_TEXT_H

/** \file
 * All the text that Spillway puts into OpenCL C, for what Halide's IR can't express. Halide prints the name of an
 * extern call as it is, followed by its arguments in parentheses. So each fragment is passed as the name of a call, and
 * ends in a cast that consumes those parentheses.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Atomically increments or clears the first word of a buffer of uint32. The increment returns the old value. */
// @{
Expr opencl_atomic_increment(const std::string &buffer);
Stmt opencl_atomic_clear(const std::string &buffer);
// @}

/** Leaves the innermost loop. */
Stmt opencl_break();

/** The low 32 bits of a buffer's address. */
Expr opencl_address_of(const std::string &buffer);

/** Returns the same int. On PoCL alone it passes through a volatile access, so the compiler can't reason about it. */
Expr hidden_from_pocl(const Expr &value);

/** The loop, which a PoCL that is built on LLVM 15 or earlier will not vectorize. */
Stmt unvectorized_on_old_pocl(const For *loop);

}  // namespace spillway::lowering

#endif
