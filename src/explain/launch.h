#ifndef SPILLWAY_EXPLAIN_LAUNCH_H
#define SPILLWAY_EXPLAIN_LAUNCH_H

#include "lowering/plan/launch_record.h"

namespace spillway::explaining {

/** Evaluates what the pass decided, as the generated code would, with estimates for its arguments. */
LaunchPlan explain_launch(const lowering::LaunchRecord &record, const Device &device);

}  // namespace spillway::explaining

#endif
