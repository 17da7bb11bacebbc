#ifndef SPILLWAY_LOWERING_EMIT_EMIT_TASKS_H
#define SPILLWAY_LOWERING_EMIT_EMIT_TASKS_H

#include "lowering/capture/tasks.h"
#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Moves the Global allocations of a CPU parallel loop into a pool.
 *
 *     parallel (i, n)            parallel (slot, slots)
 *       allocate f         ->      while ((i = next task) < n)
 *       body                         let f = pool + slot * slot_bytes + offset
 *                                    body
 *
 * A slice belongs to a task and not to a thread, since a thread that waits for a nested loop runs
 * other tasks meanwhile. A nested loop's slots lie within the slot of the loop around it. */
Stmt emit_tasks(const Tasks &tasks, const LaunchRecord &record);

}  // namespace spillway::lowering

#endif
