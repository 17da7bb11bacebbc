#ifndef SPILLWAY_TEST_FAULT_SCHEDULES_H
#define SPILLWAY_TEST_FAULT_SCHEDULES_H

/** \file
 * Legal schedules on which stock Halide's MemoryType::Heap gives wrong values, crashes or hangs.
 */

#include "support/halide_test.h"

namespace spillway::test {

struct Scheduled {
    Func output;  // not yet enabled
    Buffer<> expected;
};

struct FaultSchedule {
    const char *name;
    /** `memory` is where the fused stages go. */
    Scheduled (*build)(Halide::MemoryType memory);
};

inline void PrintTo(const FaultSchedule &fault, std::ostream *out) {  // NOLINT(readability-identifier-naming)
    *out << fault.name;
}

const std::vector<FaultSchedule> &fault_schedules();

}  // namespace spillway::test

#endif
