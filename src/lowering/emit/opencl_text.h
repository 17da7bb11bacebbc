#ifndef SPILLWAY_LOWERING_EMIT_OPENCL_TEXT_H
#define SPILLWAY_LOWERING_EMIT_OPENCL_TEXT_H

/** \file
 * All the text that Spillway puts into OpenCL C, for what Halide's IR can't say. Halide prints the name of a call as it
 * is, followed by its arguments in parentheses, so each piece is a name that ends in a cast.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** On the first word of a buffer of uint32. The first returns its old value. */
// @{
Expr opencl_atomic_increment(const std::string &buffer);
Stmt opencl_atomic_clear(const std::string &buffer);
// @}

/** Leaves the innermost loop. */
Stmt opencl_break();

/** Its low 32 bits. */
Expr opencl_address_of(const std::string &buffer);

/** The same int, by way of a volatile access on PoCL alone. */
Expr hidden_from_pocl(const Expr &value);

/** The loop, which a PoCL that is built on LLVM 15 or earlier will not vectorize. */
Stmt unvectorized_on_old_pocl(const For *loop);

}  // namespace spillway::lowering

#endif
