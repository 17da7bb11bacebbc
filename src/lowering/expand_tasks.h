#ifndef SPILLWAY_LOWERING_EXPAND_TASKS_H
#define SPILLWAY_LOWERING_EXPAND_TASKS_H

#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Moves the Global allocations of CPU parallel loops into a pool.
 *
 *     parallel (i, n)            parallel (slot, slots)
 *       allocate f         ->      while ((i = next task) < n)
 *       body                         let f = pool + slot * slot_bytes + offset
 *                                    body
 *
 * A slice belongs to a task and not to a thread, since a thread that waits for a nested loop runs
 * other tasks meanwhile. A nested loop's slots lie within the slot of the loop around it. */
Stmt expand_tasks(const Stmt &pipeline, const Marks &marks, const Options &options, LaunchRecords records);

/** Whether expand_tasks will take this allocation, if it is in a parallel loop. */
bool is_pooled_on_host(const Marks &marks, const Allocate *allocation);

}  // namespace spillway::lowering

#endif
