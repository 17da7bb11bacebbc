#ifndef SPILLWAY_COMPARE_VALUES_H
#define SPILLWAY_COMPARE_VALUES_H

#include <string>

#include <HalideRuntime.h>

namespace spillway::comparing {

/** How one dense buffer on the host differs from another; empty if it does not. See CompareOptions::tolerance. */
std::string difference(const halide_buffer_t &found, const halide_buffer_t &expected, double tolerance);

}  // namespace spillway::comparing

#endif
