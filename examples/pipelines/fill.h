#ifndef SPILLWAY_EXAMPLES_FILL_H
#define SPILLWAY_EXAMPLES_FILL_H

#include <algorithm>
#include <vector>

#include <HalideRuntime.h>

namespace spillway::workloads {

constexpr int usual_limit = 256;

/** Fills a dense buffer of integers or float32 with whole numbers in [0, limit), seeded by its size. */
void fill_random(halide_buffer_t &buffer, int limit);

/** Halide would take a buffer with no memory for a bounds query. */
template<typename Buffer, typename Type>
Buffer allocate_even_if_empty(Type type, const std::vector<int> &sizes) {
    std::vector<int> allocated = sizes;
    std::replace(allocated.begin(), allocated.end(), 0, 1);
    Buffer buffer(type, allocated);
    for (size_t d = 0; d < sizes.size(); d++) {
        buffer.raw_buffer()->dim[d].extent = sizes[d];
    }
    return buffer;
}

}  // namespace spillway::workloads

#endif
