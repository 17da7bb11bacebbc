#ifndef SPILLWAY_LOWERING_PLAN_PLAN_TASKS_H
#define SPILLWAY_LOWERING_PLAN_PLAN_TASKS_H

#include "lowering/capture/launches.h"
#include "lowering/capture/tasks.h"
#include "lowering/plan/launch_record.h"

namespace spillway::lowering {

/** Packs each loop's slot. The record has one version, with an arena for each loop. Its bindings
 * define offset_of each allocation, each loop's slot_bytes, and the nested slots. */
LaunchRecord plan_tasks(const Tasks &tasks, const Context &host, Share share, const LaunchOptions &options);

/** The bytes from the start of its slot. */
Expr offset_of(const Allocation &allocation);

}  // namespace spillway::lowering

#endif
