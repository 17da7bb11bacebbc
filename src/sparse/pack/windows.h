#ifndef SPILLWAY_SPARSE_PACK_WINDOWS_H
#define SPILLWAY_SPARSE_PACK_WINDOWS_H

/** \file
 * Orders a segment's nonzeros for the window kernel (windows/kernel.cpp), which looks its inputs up by permuting a few
 * adjacent ones in registers. Each step names a *window* of adjacent columns, starting near the least column that any
 * way has left. Each way takes its next nonzero if that lies in the window, and otherwise idles for the step.
 * windows/layout.h has the form in which the kernel reads the result.
 */

#include <array>

#include "sparse/pack/shape.h"

namespace spillway::sparse {

/** The columns that a way has yet to take. */
struct Remaining {
    const int32_t *next = nullptr;
    const int32_t *end = nullptr;
};

constexpr int most_window_ways = 16;

/** The start of the window whose least column is this. A window of two vectors is aligned, so that neither load spans
 * two cache lines. */
constexpr int32_t window_start(int32_t least_column, const KernelShape &shape) {
    return shape.window > shape.ways ? least_column & -shape.ways : least_column;
}

/** Calls `take(step, way, column)` with a pointer to each column, and returns the number of steps. */
template<typename Take>
int32_t walk_windows(std::array<Remaining, most_window_ways> ways, const KernelShape &shape, Take take) {
    const auto head_of = [](const Remaining &way) { return way.next != way.end ? *way.next : INT32_MAX; };
    std::array<int32_t, most_window_ways> heads;
    std::transform(ways.begin(), ways.end(), heads.begin(), head_of);
    for (int32_t step = 0;; step++) {
        const int32_t least = *std::min_element(heads.begin(), heads.end());
        if (least == INT32_MAX) {
            return step;
        }
        const int64_t end = std::min<int64_t>(int64_t{window_start(least, shape)} + shape.window, INT32_MAX);
        for (size_t way = 0; way < ways.size(); way++) {
            if (heads[way] < end) {
                take(step, static_cast<int>(way), ways[way].next++);
                heads[way] = head_of(ways[way]);
            }
        }
    }
}

}  // namespace spillway::sparse

#endif
