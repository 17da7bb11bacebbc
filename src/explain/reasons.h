#ifndef SPILLWAY_EXPLAIN_REASONS_H
#define SPILLWAY_EXPLAIN_REASONS_H

#include <spillway/explain.h>

#include "lowering/plan/launch_record.h"

namespace spillway::explaining {

/** Why the record's allocation `id` lives where `func` says. `launch` has the figures of all the launch's Funcs. */
std::string reason_for(const lowering::LaunchRecord &record, size_t id, const FuncPlan &func, const LaunchPlan &launch);

}  // namespace spillway::explaining

#endif
