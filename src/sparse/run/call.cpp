#include "sparse/run/call.h"

#include "runtime/abi.h"
#include "sparse/data/contents.h"
#include "sparse/run/gpus.h"
#include "sparse/run/prebuilt.h"
#include "sparse/run/threads.h"

namespace spillway::sparse {
namespace {

Queue queue_for(BackEnd back_end, const Context &context) {
    if (context.cuda_device != -1 && !is_cuda(back_end)) {
        throw Error("the context names a CUDA device, but the layer is not on CUDA");
    }
    if (is_cuda(back_end)) {
        runtime::drop_what_graphs_kept();
        Queue queue = cuda_queue(context.cuda_device, context.stream);
        queue.allocator = context.allocator ? &context.allocator : nullptr;
        queue.is_replayed = queue.graph != nullptr || being_prepared();
        return queue;
    }
    if (being_prepared()) {
        throw Error("only passes on CUDA can be prepared");
    }
    if (back_end == BackEnd::OpenCL) {
        return opencl_queue(context.stream);
    }
    return context.stream == nullptr ? Queue() : throw Error("the context has a stream, but the layer is on the CPU");
}

int threads_for(const Context &context) {
    if (context.threads < 0) {
        throw Error("the number of threads can't be " + std::to_string(context.threads));
    }
    return context.threads > 0 ? std::min(context.threads, most_threads) : default_threads();
}

/** Asks as a pipeline does. */
bool is_within_query() {
    alignas(std::max_align_t) std::array<char, runtime::opaque_bytes> pipeline;
    spillway_call_begin_at(pipeline.data(), runtime::abi_version);
    const bool is_query = spillway_call_is_query(pipeline.data()) != 0;
    spillway_call_end(nullptr, pipeline.data());
    return is_query;
}

}  // namespace

LayerCall::LayerCall(BackEnd its_back_end, const Context &given)
    : HalideCall(queue_for(its_back_end, given), &given), back_end(its_back_end), threads(threads_for(given)),
      is_query(is_within_query()) {
    if (!queue.is_replayed) {
        return;
    }
    replay = being_prepared();
    if (!replay) {
        keep_for_graph(queue, replay = std::make_shared<Replay>());
    } else if (queue.graph != nullptr) {
        throw Error(
            "a plan can't be prepared on a stream that is being captured. Prepare it first, and capture its run");
    } else if (replay->queue.gpu != nullptr && !(replay->queue == queue)) {
        throw Error("the passes of a plan must be prepared on one CUDA device and stream");
    } else {
        replay->queue = queue;
    }
}

void LayerCall::refuse_replay(const std::string &why) const {
    if (queue.is_replayed) {
        throw Error(why + ", so it can't be part of a CUDA graph or a prepared plan");
    }
}

const Build &LayerCall::only(Kind kind, Type type) const {
    return only_build(kind, back_end, type);
}

const Build &LayerCall::gather_for(const Format &format) const {
    return only(format.value_type() == format.type ? Kind::Gather : Kind::GatherRounded, format.type);
}

void LayerCall::wrote(Storage &array) const {
    if (!is_query) {
        array.written(queue);
    }
}

void LayerCall::wrote(Matrix &matrix) const {
    if (!is_query) {
        matrix.refresh();
        wrote(storage_of(matrix));
    }
}

void LayerCall::clear(Storage &array) {
    if (array.span_bytes > 0) {
        const Argument zeros = array.to_write(queue, Write::Add);
        run(only(Kind::Combine, Type::Float32), 1, 0.0F, zeros, 0.0F, true, zeros);
        wrote(array);
    }
}

void LayerCall::wait() const {
    refuse_replay("`wait` runs on the host");
    if (queue.gpu != nullptr) {
        queue.gpu->wait(queue);
    }
}

std::optional<Workspace> LayerCall::workspace() const {
    const Workspace &given = context->workspace;
    const bool is_given = queue.gpu != nullptr ? given.device != 0 : given.host != nullptr;
    return is_given ? std::optional(given) : std::nullopt;
}

}  // namespace spillway::sparse
