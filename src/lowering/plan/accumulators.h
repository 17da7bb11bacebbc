#ifndef SPILLWAY_LOWERING_PLAN_ACCUMULATORS_H
#define SPILLWAY_LOWERING_PLAN_ACCUMULATORS_H

/** \file
 * Finds a kernel's *accumulators*: Funcs that are computed for a whole block, but in which no two threads touch the
 * same element. Each thread can keep its own elements of such a Func in registers, so it needs no shared memory or
 * pool.
 *
 * That is shown by trying every thread, which is possible where the indices depend only on the thread and on loops of
 * constant extent. Those loops are unrolled, so that each access is to one element for each thread. It gets the
 * register that those elements already have, or a new one if they have none.
 */

#include "lowering/plan/threads.h"

namespace spillway::lowering {

/** Moves the allocations that can be accumulators, and that registers have room for, from the one list to the other. */
void find_accumulators(Kernel &kernel, const ThreadPlan &threads, const Options &options);

}  // namespace spillway::lowering

#endif
