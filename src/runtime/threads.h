#ifndef SPILLWAY_RUNTIME_THREADS_H
#define SPILLWAY_RUNTIME_THREADS_H

#include "runtime/slots.h"

namespace spillway::runtime {

inline int64_t count_of(const Threads &threads) {
    return threads[0] * threads[1] * threads[2];
}

/** The threads that a block runs with: those asked for if they fit, and otherwise fewer, which stride.
 * Lanes are never cut, so they alone can leave the result over a limit. */
Threads fit_threads(const Limits &limits, const ThreadRequest &request);

}  // namespace spillway::runtime

#endif
