#ifndef SPILLWAY_EXAMPLES_FAULT_SCHEDULES_H
#define SPILLWAY_EXAMPLES_FAULT_SCHEDULES_H

/** \file
 * Legal schedules on which stock Halide's MemoryType::Heap gives wrong values, crashes or hangs.
 */

#include <spillway/spillway.h>

namespace spillway::workloads {

struct Scheduled {
    Halide::Func output;  // not yet enabled
    Halide::Buffer<> expected;
    /** If defined, the only input. The fault needs its right values on the device alone. */
    Halide::Buffer<> on_device = {};
    bool has_host_copy = true;
};

struct FaultSchedule {
    const char *name;
    /** `memory` is where the fused stages go. */
    Scheduled (*build)(Halide::MemoryType memory);
};

inline std::ostream &operator<<(std::ostream &out, const FaultSchedule &fault) {
    return out << fault.name;
}

const std::vector<FaultSchedule> &fault_schedules();

}  // namespace spillway::workloads

#endif
