#ifndef SPILLWAY_COMPARE_PROBES_H
#define SPILLWAY_COMPARE_PROBES_H

#include <spillway/compare.h>

namespace spillway::comparing {

bool is_defined(const Halide::Pipeline &pipeline);

/** Builds and enables a variant, with a last pass that reports its launches and device allocations to the meter. */
Halide::Pipeline with_probes(const ScheduleVariant &variant);

}  // namespace spillway::comparing

#endif
