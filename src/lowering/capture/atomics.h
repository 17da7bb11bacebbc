#ifndef SPILLWAY_LOWERING_CAPTURE_ATOMICS_H
#define SPILLWAY_LOWERING_CAPTURE_ATOMICS_H

/** \file
 * Keeps atomic adds recognizable after several Funcs have been moved into one buffer. Halide's back ends emit an atomic
 * add only where `value - buffer[index]` simplifies to something that does not mention the buffer, which an operand
 * that is loaded from the same pool would prevent. They would then loop on compare-and-swap, which is slow, and on
 * OpenCL can't address shared memory.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Rewrites a kernel's atomic updates so that an add is still seen as one once Funcs share a buffer. */
Stmt expose_atomic_adds(const Stmt &kernel);

/** Whether the OpenCL back end will take this store for an add, if all of `buffers` become one. */
bool is_integer_add(const Store *store, const Scope<size_t> &buffers);

}  // namespace spillway::lowering

#endif
