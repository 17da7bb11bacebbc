#ifndef SPILLWAY_RUNTIME_THREADS_H
#define SPILLWAY_RUNTIME_THREADS_H

/** \file
 * How many threads a block has.
 */

#include "runtime/slots.h"

namespace spillway::runtime {

constexpr int64_t warp_threads = 32;

inline int64_t count_of(const Threads &threads) {
    return threads[0] * threads[1] * threads[2];
}

/** The most whole warps within `threads`, or if there is none, `threads`. */
inline int64_t in_whole_warps(int64_t threads) {
    return threads < warp_threads ? threads : threads / warp_threads * warp_threads;
}

/** The threads that stride over a block's points, or under lanes, the rows of them. 0 if it runs as it was scheduled.
 * A `tuned` count that is not 0 is taken in place of both. */
int64_t striding_threads(const Limits &limits, const ThreadRequest &request, int64_t tuned = 0);

/** The whole warps, up to `most`, with which a compute unit gets through the most points in a pass. Of those that are
 * about as good it takes the largest, which needs the fewest slots. */
int64_t threads_for_occupancy(const Limits &limits, int64_t points, int64_t shared_bytes, int64_t most);

}  // namespace spillway::runtime

#endif
