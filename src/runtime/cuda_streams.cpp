#include "runtime/cuda_streams.h"

#include <utility>

#include "runtime/cuda.h"

namespace spillway::runtime {
namespace {

constexpr uintptr_t cu_stream_legacy = 1;
constexpr uintptr_t cu_stream_per_thread = 2;
constexpr int cu_stream_capture_status_active = 1;
constexpr unsigned cu_event_disable_timing = 2;
constexpr unsigned cu_user_object_no_destructor_sync = 1;
constexpr unsigned cu_graph_user_object_move = 1;

bool is_callers_stream(const DeviceQueue &device) {
    return device.api == Api::CUDA && reinterpret_cast<uintptr_t>(device.queue) > cu_stream_legacy;
}

/** A graph orders its own launches. */
bool needs_event(const DeviceQueue &device) {
    return (is_callers_stream(device) || (device.api == Api::CUDA && device.is_for_layers)) && device.graph == nullptr;
}

void clear_flag(void *flag) {
    *static_cast<std::atomic<bool> *>(flag) = false;
}

bool call_when_graph_ends(const DeviceQueue &device, void (*function)(void *), void *argument) {
    const CudaScope scope(device.context);
    void *object = nullptr;
    return call_cuda(Cu::UserObjectCreate, &object, argument, function, 1U, cu_user_object_no_destructor_sync) == 0 &&
           call_cuda(Cu::GraphRetainUserObject, device.graph, object, 1U, cu_graph_user_object_move) == 0;
}

struct KeptForGraph {
    std::shared_ptr<void> kept;
    KeptForGraph *next = nullptr;
};

/** Those whose graphs have ended. It takes no lock, since the driver may hold its own while it adds one. */
std::atomic<KeptForGraph *> left_by_graphs = nullptr;

void leave(void *ended) {
    auto *own = static_cast<KeptForGraph *>(ended);
    while (!left_by_graphs.compare_exchange_weak(own->next, own)) {
    }
}

}  // namespace

void identify_queue(DeviceQueue &device, std::thread::id caller) {
    if (!is_callers_stream(device)) {
        return;
    }
    const CudaScope scope(device.context);
    int status = 0;
    uint64_t capture = 0;
    void *graph = nullptr;
    if (call_cuda(Cu::StreamGetCaptureInfo, device.queue, &status, &capture, &graph, nullptr, nullptr) == 0 &&
        status == cu_stream_capture_status_active) {
        device.owner = capture;
        device.graph = graph;
    } else if (reinterpret_cast<uintptr_t>(device.queue) == cu_stream_per_thread) {
        // Not this thread: a call's tasks take turns with one pool, and so keep to its budget.
        device.owner = std::hash<std::thread::id>()(caller);
    }
}

bool clear_when_graph_ends(const DeviceQueue &device, std::atomic<bool> &is_held) {
    return call_when_graph_ends(device, clear_flag, &is_held);
}

bool keep_for_graph(const DeviceQueue &device, std::shared_ptr<void> kept) {
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the driver hands it back
    return call_when_graph_ends(device, leave, new KeptForGraph{std::move(kept)});
}

void drop_what_graphs_kept() {
    for (KeptForGraph *each = left_by_graphs != nullptr ? left_by_graphs.exchange(nullptr) : nullptr;
         each != nullptr;) {
        delete std::exchange(each, each->next);
    }
}

bool LastUse::precede(const DeviceQueue &device) const {
    if (event == nullptr || device.graph != nullptr) {
        return true;
    }
    const CudaScope scope(device.context);
    return call_cuda(Cu::StreamWaitEvent, device.queue, event, 0U) == 0;
}

void LastUse::record(const DeviceQueue &device) {
    if (!needs_event(device)) {
        return;
    }
    const CudaScope scope(device.context);
    if ((event == nullptr && call_cuda(Cu::EventCreate, &event, cu_event_disable_timing) != 0) ||
        call_cuda(Cu::EventRecord, event, device.queue) != 0) {
        call_cuda(Cu::StreamSynchronize, device.queue);  // leaves nothing to wait for
    }
}

bool LastUse::has_ended(const DeviceQueue &device) const {
    const CudaScope scope(device.context);
    return event != nullptr && call_cuda(Cu::EventQuery, event) == 0;
}

void LastUse::finish(const DeviceQueue &device) const {
    if (event != nullptr) {
        call_cuda(Cu::EventSynchronize, event);
    } else if (!is_callers_stream(device) && !device.is_for_layers) {
        call_cuda(Cu::StreamSynchronize, device.queue);
    }
}

void LastUse::discard() const {
    if (event != nullptr) {
        call_cuda(Cu::EventDestroy, event);
    }
}

}  // namespace spillway::runtime
