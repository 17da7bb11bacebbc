// The driver's entry points for streams, events and graphs, and the order that they give to work.

#include <utility>

#include "cuda/device/driver.h"

namespace spillway::test::ptx {
namespace {

thread_local int capture_mode = cu::Global;
thread_local uint64_t thread_stream_id = 0;

Stream &stream_of(void *handle) {
    Context &context = current_context();
    const auto number = reinterpret_cast<uintptr_t>(handle);
    if (number == cu::per_thread_stream) {
        thread_stream_id = thread_stream_id != 0 ? thread_stream_id : ++driver().ids;
        return context.per_thread.try_emplace(thread_stream_id, Stream{++driver().ids, &context, true}).first->second;
    }
    if (number > cu::legacy_stream) {
        Stream &stream = driver().streams.at(handle);
        return stream.context == &context ? stream : throw Fault("the stream belongs to another context");
    }
    for (const Stream *other : driver().capturing) {
        if (other->is_blocking && other->context == &context) {
            throw Fault("the legacy stream is used while a blocking stream is being captured");
        }
    }
    return context.legacy;
}

Stream &stream_not_captured(void *handle) {
    Stream &stream = stream_of(handle);
    return !stream.capture ? stream : throw Fault("the stream is being captured");
}

/** Advances the stream past what new work on it waits for. */
void catch_up(Stream &stream) {
    Context &context = current_context();
    join(stream.clock, driver().host);
    if (stream.is_blocking) {
        join(stream.clock, &stream == &context.legacy ? context.blocking_work : context.legacy.clock);
    }
}

void check_ended(const std::map<uint64_t, Allocation::Use> &uses, const Clock &clock, const std::string &problem) {
    for (const auto &[stream, use] : uses) {
        if (clock.count(stream) == 0 || clock.at(stream) < use.tick) {
            throw Fault(problem + use.operation);
        }
    }
}

}  // namespace

void join(Clock &clock, const Clock &other) {
    for (const auto &[stream, tick] : other) {
        clock[stream] = std::max(clock[stream], tick);
    }
}

void enqueue(void *stream, const Operation &operation) {
    Stream &queue = stream_of(stream);
    if (queue.capture) {
        queue.capture->graph->operations.push_back(operation);
        return;
    }
    catch_up(queue);
    const uint64_t tick = ++queue.clock[queue.id];
    join(current_context().all_work, queue.clock);
    if (queue.is_blocking) {
        join(current_context().blocking_work, queue.clock);
    }
    Touched touched;
    operation.run(touched);
    const std::string race = "a race between streams: " + operation.name + " does not wait for ";
    for (const auto &[allocation, is_written] : touched) {
        // Any stream may leave word for the host.
        if (std::vector<uint8_t> &mirror = allocation->mirror; !mirror.empty()) {
            allocation->region.copy_to_host(0, mirror.data(), mirror.size());
            continue;
        }
        check_ended(allocation->writes, queue.clock, race);
        if (is_written) {
            check_ended(allocation->reads, queue.clock, race);
        }
        (is_written ? allocation->writes : allocation->reads)[queue.id] = {tick, operation.name};
    }
}

void synchronize(void *stream) {
    Stream &queue = stream_not_captured(stream);
    catch_up(queue);
    driver().control.waits++;
    join(driver().host, queue.clock);
}

void check_idle(const Allocation &allocation) {
    check_ended(allocation.writes, driver().host, "the memory may still be in use by ");
    check_ended(allocation.reads, driver().host, "the memory may still be in use by ");
}

void check_no_capture_forbids() {
    for (const Stream *stream : driver().capturing) {
        const Capture &capture = *stream->capture;
        if (capture.thread == std::this_thread::get_id() ? capture.mode != cu::Relaxed && capture_mode != cu::Relaxed
                                                         : capture.mode == cu::Global && capture_mode == cu::Global) {
            throw Fault("not allowed while a stream is being captured");
        }
    }
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuCtxSynchronize() {
    return enter(__func__, [] {
        if (!driver().capturing.empty()) {
            throw Fault("a stream is being captured");
        }
        driver().control.waits++;
        join(driver().host, current_context().all_work);
        return 0;
    });
}

int cuStreamCreate(void **stream, unsigned flags) {
    return enter(__func__, [&] {
        *stream = driver().streams.add({++driver().ids, &current_context(), flags != cu::non_blocking});
        return 0;
    });
}

int cuStreamDestroy_v2(void *stream) {
    return enter(__func__, [&] {
        driver().streams.remove(&stream_not_captured(stream));
        return 0;
    });
}

int cuStreamSynchronize(void *stream) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        synchronize(stream);
        return 0;
    });
}

int cuEventCreate(void **event, unsigned /*flags*/) {
    return enter(__func__, [&] {
        current_context();
        driver().control.live_events++;
        *event = driver().events.add({});
        return 0;
    });
}

int cuEventDestroy_v2(void *event) {
    return enter(__func__, [&] {
        driver().events.remove(event);
        driver().control.live_events--;
        return 0;
    });
}

int cuEventRecord(void *event, void *stream) {
    return enter(__func__, [&] {
        Stream &queue = stream_not_captured(stream);
        catch_up(queue);
        driver().events.at(event) = queue.clock;
        return 0;
    });
}

int cuStreamWaitEvent(void *stream, void *event, unsigned /*flags*/) {
    return enter(__func__, [&] {
        join(stream_not_captured(stream).clock, driver().events.at(event));
        return 0;
    });
}

int cuEventSynchronize(void *event) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        driver().control.waits++;
        join(driver().host, driver().events.at(event));
        return 0;
    });
}

/** Work is taken to go on until the host has waited for it. */
int cuEventQuery(void *event) {
    return enter(__func__, [&] {
        check_no_capture_forbids();
        Clock both = driver().host;
        join(both, driver().events.at(event));
        return both == driver().host ? 0 : cu::not_ready;
    });
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    std::swap(*mode, capture_mode);
    return 0;
}

int cuStreamBeginCapture_v2(void *stream, int mode) {
    return enter(__func__, [&] {
        Stream &queue = stream_not_captured(stream);
        if (&queue == &current_context().legacy) {
            throw Fault("the legacy stream can't be captured");
        }
        queue.capture = {++driver().ids, mode, std::this_thread::get_id(), driver().graphs.add({})};
        driver().capturing.push_back(&queue);
        return 0;
    });
}

int cuStreamEndCapture(void *stream, void **graph) {
    return enter(__func__, [&] {
        Stream &queue = stream_of(stream);
        *graph = queue.capture ? queue.capture->graph : throw Fault("the stream is not being captured");
        queue.capture.reset();
        driver().capturing.remove(&queue);
        return 0;
    });
}

int cuStreamGetCaptureInfo_v2(void *stream, int *status, uint64_t *id, void **graph, void * /*nodes*/,
                              void * /*count*/) {
    return enter(__func__, [&] {
        const std::optional<Capture> &capture = stream_of(stream).capture;
        *status = capture ? 1 : 0;
        if (capture && id != nullptr) {
            *id = capture->id;
        }
        if (capture && graph != nullptr) {
            *graph = capture->graph;
        }
        return 0;
    });
}

int cuStreamIsCapturing(void *stream, int *status) {
    return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

int cuGraphInstantiateWithFlags(void **executable, void *graph, uint64_t /*flags*/) {
    return enter(__func__, [&] {
        *executable = driver().graphs.add(driver().graphs.at(graph));
        return 0;
    });
}

int cuGraphLaunch(void *executable, void *stream) {
    return enter(__func__, [&] {
        for (const Operation &operation : driver().graphs.at(executable).operations) {
            enqueue(stream, operation);
        }
        return 0;
    });
}

int cuGraphDestroy(void *graph) {
    return enter(__func__, [&] {
        driver().graphs.remove(graph);
        return 0;
    });
}

int cuGraphExecDestroy(void *executable) {
    return cuGraphDestroy(executable);
}

int cuUserObjectCreate(void **object, void *data, void (*destroy)(void *), unsigned references, unsigned flags) {
    return enter(__func__, [&] {
        if (references != 1 || flags != 1) {
            throw Fault("the interpreter takes one reference, with CU_USER_OBJECT_NO_DESTRUCTOR_SYNC");
        }
        *object = driver().user_objects.add(std::shared_ptr<void>(data, destroy));
        return 0;
    });
}

int cuGraphRetainUserObject(void *graph, void *object, unsigned references, unsigned flags) {
    return enter(__func__, [&] {
        if (references != 1 || flags != 1) {
            throw Fault("the interpreter takes one reference, with CU_GRAPH_USER_OBJECT_MOVE");
        }
        driver().graphs.at(graph).user_objects.push_back(driver().user_objects.at(object));
        driver().user_objects.remove(object);
        return 0;
    });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace spillway::test::ptx
