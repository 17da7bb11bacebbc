#ifndef SPILLWAY_LOWERING_EMIT_STRIDE_THREADS_H
#define SPILLWAY_LOWERING_EMIT_STRIDE_THREADS_H

#include "lowering/plan/threads.h"

namespace spillway::lowering {

/** The kernel on the threads that the plan uses, which loop over those that it asked for.
 *
 *     gpu_thread (tx, asked)          gpu_thread (t, used)
 *       A                      ->       for (tx = t; tx < asked; tx += used) A
 *       barrier                         barrier
 *       B                               for (tx = t; tx < asked; tx += used) B
 *
 * A point always falls to the same thread, so what a block keeps in private memory stays with it. */
Kernel stride_threads(const Kernel &kernel, const ThreadPlan &plan);

}  // namespace spillway::lowering

#endif
