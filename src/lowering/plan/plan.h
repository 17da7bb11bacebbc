#ifndef SPILLWAY_LOWERING_PLAN_PLAN_H
#define SPILLWAY_LOWERING_PLAN_PLAN_H

/** \file
 * The `plan` step, which decides where each allocation lives: in shared memory or in the pool, and at which offset. It
 * changes no IR. Its result is a LaunchRecord, which `emit` applies and `explain` prints, so the two can't disagree.
 */

#include "lowering/capture/launches.h"
#include "lowering/capture/tasks.h"
#include "lowering/plan/launch_record.h"
#include "lowering/size/estimates.h"

namespace spillway::lowering {

/** Decides where the kernel's allocations live in each of its versions, and lays each out. */
LaunchRecord plan_kernel(const Kernel &kernel, const Context &host, const LaunchOptions &options);

/** Packs each loop's slot. The record has one version, with an arena for each loop. Its bindings
 * define offset_of each allocation, each loop's slot_bytes, and the nested slots. */
LaunchRecord plan_tasks(const Tasks &tasks, const Context &host, Share share, const LaunchOptions &options);

/** The variable that holds a task's allocation's offset, in bytes from the start of its slot. */
Expr offset_of(const Allocation &allocation);

/** Lists the allocations' Funcs in the order in which they leave shared memory: those that could never fit in `limit`
 * bytes, then those with the fewest accesses per byte. */
std::vector<std::string> rank_for_spilling(const std::vector<const Allocation *> &allocations, int64_t limit,
                                           Estimator &estimator);

}  // namespace spillway::lowering

#endif
