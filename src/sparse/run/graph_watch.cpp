#include "sparse/run/graph_watch.h"

#include "runtime/cuda_streams.h"
#include "sparse/run/gpus.h"
#include "sparse/run/replay.h"

namespace spillway::sparse {

void GraphWatch::note(const Context &context) const {
    if (const Queue queue = cuda_queue(context.cuda_device, context.stream); queue.graph != nullptr) {
        keep_for_graph(queue, token);
    }
}

bool GraphWatch::is_held() const {
    sweep();
    return token.use_count() > 1;
}

void GraphWatch::sweep() {
    runtime::drop_what_graphs_kept();
}

}  // namespace spillway::sparse
