#ifndef SPILLWAY_COMPARE_METER_H
#define SPILLWAY_COMPARE_METER_H

/** \file
 * Counts what one run of a pipeline launches and allocates. Needs no libHalide.
 */

#include <functional>

#include <HalideRuntime.h>

#include <spillway/comparison.h>

/** A pipeline with a probe pass (probes.h) calls these. */
extern "C" {
int spillway_meter_launch();
/** Before a call that allocates the buffer on the device if it is not there. */
int spillway_meter_hold(halide_buffer_t *buffer);
int spillway_meter_drop(halide_buffer_t *buffer);
}

namespace spillway::comparing {

/** For Halide's host allocations. */
// @{
void *metered_malloc(size_t bytes);
void metered_free(void *memory);
// @}

/** Fills in the counts of one run, whose inputs and outputs must already be on the device. */
void meter(const std::function<void()> &run, Measurement &measurement);

}  // namespace spillway::comparing

#endif
