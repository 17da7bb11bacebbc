#ifndef SPILLWAY_EXPLAIN_PEAK_H
#define SPILLWAY_EXPLAIN_PEAK_H

/** \file
 * The most that the buffers which Halide allocates hold at once. Stacks and shared memory don't count.
 */

#include "lowering/prepare/carrier.h"

namespace spillway::explaining {

struct Peak {
    int64_t bytes = 0;  // or MemoryPlan::unknown
    /** What they hold during each launch, by its name. */
    std::map<std::string, int64_t> during;
    std::set<std::string> missing;
};

/** Of a pipeline as our pass receives it, without the marked Funcs of its launches. */
Peak peak_of(const lowering::Stmt &pipeline, const lowering::Marks &marks, int64_t host_threads);

}  // namespace spillway::explaining

#endif
