#ifndef SPILLWAY_RUNTIME_CALL_H
#define SPILLWAY_RUNTIME_CALL_H

#include <mutex>

#include <spillway/runtime.h>

#include "runtime/cuda_streams.h"
#include "tuning/tuner.h"

namespace spillway::runtime {

/** What query_workspace or with_workspace asked of the pipelines inside it. */
struct WorkspaceScope {
    Workspace workspace;
    bool is_query = false;
    std::mutex query_mutex;  // guards the sizes, which a call's tasks raise
};

/** One run of a pipeline, shared by all of its tasks. */
struct PipelineCall {
    WorkspaceScope *scope = nullptr;
    Tuner *tuner = running_tuner();
    /** Held from a device pool's lease until its kernel is enqueued, so that a call needs only one
     * such pool however many host threads launch its kernels. */
    std::mutex device_mutex;
    /** The last use of the caller's device workspace, since each of those threads may have a stream of its own. */
    LastUse workspace_use;
    std::thread::id caller = std::this_thread::get_id();

    bool is_query() const {
        return scope != nullptr && scope->is_query;
    }
};

}  // namespace spillway::runtime

#endif
