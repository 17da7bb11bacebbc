#ifndef SPILLWAY_SPARSE_RUN_THREADS_H
#define SPILLWAY_SPARSE_RUN_THREADS_H

/** \file
 * The library's own threads. Halide's pool has one size for all calls, and a forked child inherits its locks and
 * its count of workers, but none of the workers.
 */

#include <functional>

namespace spillway::sparse {

constexpr int most_threads = 256;

/** What set_threads gave. */
int default_threads();

/** Runs `work` on this thread, and on as many of `helpers` others as come before it ends there. Returns once all
 * have left it. It must not throw. */
void run_with_helpers(int helpers, const std::function<void()> &work);

}  // namespace spillway::sparse

#endif
