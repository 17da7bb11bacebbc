#ifndef SPILLWAY_LOWERING_EMIT_STRIDE_THREADS_H
#define SPILLWAY_LOWERING_EMIT_STRIDE_THREADS_H

/** \file
 * Rewrites a kernel to run on fewer threads than its schedule asks for, so that a tile can be larger than a device's
 * block. Each stretch between barriers gets a loop of its own, because every point must finish one stretch before any
 * point starts the next.
 */

#include "lowering/plan/threads.h"

namespace spillway::lowering {

/** Returns the kernel on a one-dimensional block, which goes over the points of each stretch as `fuse` and `split`
 * would have it.
 *
 *     gpu_thread (ty, 34) (tx, 34)           gpu_thread (t, threads)
 *       A                              ->      for (p = t; p < 34 * 34; p += threads) A, at p % 34 and p / 34
 *       barrier                                barrier
 *       if (tx < 32 && ty < 32) B              for (p = t; p < 32 * 32; p += threads) B, at p % 32 and p / 32
 *
 * A loop that touches an accumulator is unrolled, and each pass has registers of its own. `host` gets what the kernel
 * needs the host to work out. */
Kernel stride_threads(const Kernel &kernel, const ThreadPlan &plan, Bindings &host);

}  // namespace spillway::lowering

#endif
