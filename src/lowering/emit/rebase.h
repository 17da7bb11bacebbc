#ifndef SPILLWAY_LOWERING_EMIT_REBASE_H
#define SPILLWAY_LOWERING_EMIT_REBASE_H

/** \file
 * Points a kernel's loads and stores at the places that the plan gave its allocations. A slice is either contiguous, or
 * interleaved with the other owners' slices a *chunk* of elements at a time. Threads' slices are interleaved by
 * default, so that neighbouring threads at the same index touch neighbouring addresses.
 */

#include "lowering/plan/layout.h"

namespace spillway::lowering {

/** A kernel's body, pointed at shared memory and the pool. */
struct Rebased {
    Stmt body;
    Bindings arguments;                  // for the host, once it knows the slot count
    Bindings origins;                    // for each thread, once it knows its slot
    std::string shared_buffer;           // empty if nothing of ours is in shared memory
    std::set<std::string> pool_buffers;  // the names under which the kernel takes the pool
    /** On CUDA, each name in pool_buffers is a pointer this many bytes into the pool, at its owner's part. */
    std::map<std::string, Expr> pool_offsets;
    /** The pool_buffers that a block's threads exchange values through, each with a type that it holds. */
    std::map<std::string, Type> buffers_shared_by_threads;
    /** The fences that make a block's stores visible to its threads; 0 if they share nothing. */
    int fence = 0;
};

/** Rewrites each access to the kernel's allocations, and adds the fences they need to its barriers.
 *
 *     contiguous:   f[i]  ->  pool[origin + i]
 *     interleaved:  f[i]  ->  pool[origin + (i / chunk) * owners * chunk + i % chunk]
 */
Rebased rebase(const Kernel &kernel, const Version &version, const SliceLayout &layout, const Expr &slot,
               const Expr &slots);

}  // namespace spillway::lowering

#endif
