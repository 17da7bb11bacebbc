#ifndef SPILLWAY_APPS_FILL_H
#define SPILLWAY_APPS_FILL_H

#include <HalideRuntime.h>

namespace spillway::workloads {

constexpr int usual_limit = 256;

/** Fills a dense buffer of integers or float32 with whole numbers in [0, limit), seeded by its size. */
void fill_random(halide_buffer_t &buffer, int limit);

}  // namespace spillway::workloads

#endif
