#ifndef SPILLWAY_SPARSE_RUN_REPLAY_H
#define SPILLWAY_SPARSE_RUN_REPLAY_H

#include <vector>

#include "sparse/run/halide_call.h"

namespace spillway::sparse {

/** The kernels that some calls launched on CUDA. Each holds its arguments, and so keeps the library's memory alive. A
 * PreparedPlan launches them again. A CUDA graph does that itself, and only holds this. */
struct Replay {
    std::vector<std::function<void(HalideCall &)>> launches;
    /** The queue on which a plan is prepared. */
    Queue queue;
};

/** The Replay that a PreparedPlan is recording on this thread; null if none is. */
std::shared_ptr<Replay> &being_prepared();

/** Has the graph that the queue is capturing keep it. */
void keep_for_graph(const Queue &queue, std::shared_ptr<void> kept);

}  // namespace spillway::sparse

#endif
