#ifndef SPILLWAY_LOWERING_PLAN_LAUNCH_RECORD_H
#define SPILLWAY_LOWERING_PLAN_LAUNCH_RECORD_H

#include "lowering/emit/runtime_calls.h"
#include "lowering/plan/layout.h"

namespace spillway::lowering {

/** Everything that the pass decided about one kernel or outermost parallel loop. The generated code
 * evaluates these expressions at run time, and `explain` evaluates the same ones with estimates. */
struct LaunchRecord {
    DeviceAPI api = DeviceAPI::Host;
    Context host;
    std::vector<Allocation> allocations;
    std::map<std::string, int64_t> registers;
    Plan plan;
    Bindings bindings;
    std::vector<Layout> layouts;         // for each version
    std::vector<LeaseRequest> requests;  // for each version
};

/** Null when nobody is listening. */
using LaunchRecords = std::vector<LaunchRecord> *;

}  // namespace spillway::lowering

#endif
