#ifndef SPILLWAY_COMPARE_VALUES_H
#define SPILLWAY_COMPARE_VALUES_H

#include <string>

#include <HalideRuntime.h>

namespace spillway::comparing {

/** The median of the finite values that are not 0. The largest would let one sentinel excuse every other value. */
double typical_magnitude(const halide_buffer_t &buffer);

/** How one dense buffer on the host differs from another; empty if it does not. See CompareOptions::tolerance. */
std::string difference(const halide_buffer_t &found, const halide_buffer_t &expected, double typical, double tolerance);

}  // namespace spillway::comparing

#endif
