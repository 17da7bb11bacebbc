#include "sparse/run/loan.h"

namespace spillway::sparse {
namespace {

ForkSafeMutex keeping_scratch;

}  // namespace

std::shared_ptr<void> keep_scratch() {
    const std::lock_guard lock(keeping_scratch);
    static auto *const latest = new std::weak_ptr<void>;
    std::shared_ptr<void> token = latest->lock();
    if (!token) {
        *latest = token = {latest, [](void * /*nothing*/) { runtime::release_pools_of_layers(); }};
    }
    return token;
}

Loan::Loan(const LayerCall &call, int64_t bytes) {
    constexpr int line_words = runtime::slice_alignment / sizeof(float);
    const Queue &queue = call.queue;
    const int64_t lines = divide_up(std::max<int64_t>(bytes, 1), runtime::slice_alignment);
    const int64_t rounded = lines * runtime::slice_alignment;
    memory = dense(halide_type_of<float>(), {line_words, static_cast<int>(packed_size(lines))});
    memory.buffer.host = no_host_memory();
    if (call.lends_pools()) {
        // A prepared plan keeps its scratch, through the arguments of its kernels.
        on_device = queue.gpu->allocate(*memory.get(), rounded, queue, !call.is_prepared());
        memory.use = call.is_prepared() ? on_device : nullptr;
        return;
    }
    runtime::DeviceQueue device = queue.gpu != nullptr ? queue.gpu->for_runtime(queue) : runtime::DeviceQueue();
    device.is_for_layers = true;
    pool.reset(runtime::take_pool(device, 1, rounded));
    if (!pool && queue.gpu == nullptr) {
        throw std::bad_alloc();
    }
    if (!pool || !pool->memory.last_use.precede(device)) {
        throw Error("the GPU would not give " + std::to_string(rounded) + " bytes of scratch");
    }
    if (queue.gpu != nullptr) {
        on_device = queue.gpu->wrap(*memory.get(), pool->memory.handle);
    } else {
        memory.buffer.host = static_cast<uint8_t *>(runtime::as_pointer(pool->memory.handle));
    }
}

void Loan::Return::operator()(runtime::Pool *taken) const {
    taken->memory.last_use.record(taken->device);
    runtime::return_pool(taken);
}

void with_pool(LayerCall &call, int64_t bytes, const std::function<void()> &run) {
    std::optional<Workspace> workspace = call.workspace();
    if (call.is_query || (!workspace && bytes == 0)) {
        run();
        return;
    }
    std::optional<Loan> loan;
    if (!workspace) {
        Argument &memory = loan.emplace(call, bytes).memory;
        const Gpu *gpu = call.queue.gpu;
        workspace = gpu != nullptr ? Workspace{nullptr, 0, gpu->handle_of(*memory.get()), bytes}
                                   : Workspace{memory.buffer.host, bytes};
    }
    call.pool = {*workspace, loan ? loan->memory.use : nullptr};
    with_workspace(*workspace, [&] {
        run();
        return 0;
    });
    call.pool = {};
}

}  // namespace spillway::sparse
