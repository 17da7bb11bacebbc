#include "sparse/run/replay.h"

#include <spillway/sparse/pattern.h>
#include <spillway/sparse/prepared.h>

#include "sparse/run/gpus.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {

std::shared_ptr<Replay> &being_prepared() {
    thread_local std::shared_ptr<Replay> replay;
    return replay;
}

void keep_for_graph(const Queue &queue, std::shared_ptr<void> kept) {
    if (!runtime::keep_for_graph(queue.gpu->for_runtime(queue), std::move(kept))) {
        throw Error("the CUDA graph would not keep the layer's memory");
    }
}

struct PreparedPlan::Contents {
    Contents() = default;
    Contents(const Contents &) = delete;
    Contents &operator=(const Contents &) = delete;

    ~Contents() {
        if (last_run) {
            last_run->finish();
        }
    }

    std::shared_ptr<Replay> replay = std::make_shared<Replay>();
    /** Runs share their scratch, so they take turns. */
    ForkSafeMutex mutex;
    std::unique_ptr<Fence> last_run;
};

PreparedPlan::PreparedPlan(const std::function<void()> &passes) : contents(std::make_shared<Contents>()) {
    if (being_prepared()) {
        throw Error("a plan can't be prepared within another");
    }
    Replay &replay = *contents->replay;
    const auto end = [&] {
        being_prepared().reset();
        if (replay.queue.gpu != nullptr) {
            replay.queue.gpu->wait(replay.queue);
        }
    };
    being_prepared() = contents->replay;
    try {
        passes();
    } catch (...) {
        end();
        throw;
    }
    end();
    if (replay.queue.gpu == nullptr) {
        throw Error("the plan has no pass to prepare");
    }
    contents->last_run = replay.queue.gpu->new_fence();
}

void PreparedPlan::run(void *stream) const {
    if (being_prepared()) {
        throw Error("a plan can't run while another is being prepared");
    }
    HalideCall call(cuda_queue(*contents->replay->queue.gpu, stream));
    if (call.queue.graph != nullptr) {
        keep_for_graph(call.queue, contents);
    }
    const std::lock_guard lock(contents->mutex);
    contents->last_run->precede(call.queue);
    const std::shared_ptr<void> ending(nullptr, [&](void * /*nothing*/) { contents->last_run->record(call.queue); });
    for (const auto &launch : contents->replay->launches) {
        launch(call);
    }
}

}  // namespace spillway::sparse
