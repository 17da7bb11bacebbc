// CUDA, in each device's primary context, which is the one that its runtime API and PyTorch use.

#include <cstring>
#include <map>

#include <dlfcn.h>

#include <HalideRuntimeCuda.h>
#include <spillway/sparse/pattern.h>

#include "runtime/cuda.h"
#include "sparse/run/gpus.h"
#include "sparse/run/halide_call.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {
namespace {

using runtime::call_cuda;
using runtime::Cu;
using runtime::CudaScope;

constexpr uintptr_t cu_stream_legacy = 1;
constexpr unsigned cu_stream_non_blocking = 1;
constexpr unsigned cu_host_alloc_portable_and_mapped = 3;
constexpr int cu_device_attribute_multiprocessor_count = 16;
constexpr int cu_device_attribute_compute_capability_major = 75;
constexpr int cu_device_attribute_shared_memory_per_multiprocessor = 81;
constexpr int cu_pointer_attribute_device_ordinal = 9;

void check_cuda(int result, const char *failure) {
    if (result != 0) {
        throw Error(failure + (" (CUDA's error " + std::to_string(result)) + ")");
    }
}

class CudaFence : public Fence {
public:
    explicit CudaFence(const Gpu &of) : gpu(of) {}
    CudaFence(const CudaFence &) = delete;
    CudaFence &operator=(const CudaFence &) = delete;

    ~CudaFence() override {
        use.discard();
    }

    void precede(const Queue &queue) override {
        if (!use.precede(gpu.for_runtime(queue))) {
            throw Error("the context's stream is not valid");
        }
    }

    void record(const Queue &queue) noexcept override {
        use.record(gpu.for_runtime(queue));
    }

    void finish() noexcept override {
        const CudaScope scope(gpu.context());
        use.finish(gpu.for_runtime({}));
    }

private:
    const Gpu &gpu;
    runtime::LastUse use;
};

class CudaGpu : public HalideGpu {
public:
    CudaGpu(int its_ordinal, void *primary) : HalideGpu(halide_cuda_device_interface(), primary), ordinal(its_ordinal) {
        const CudaScope scope(primary);
        check_cuda(call_cuda(Cu::StreamCreate, &aside, cu_stream_non_blocking), "the CUDA device would not open");
    }

    Device device() const override {
        return Device::Cuda;
    }

    Queue own_queue() const override {
        return {this};
    }

    runtime::DeviceQueue for_runtime(const Queue &queue) const override {
        return {runtime::Api::CUDA, context(), queue.stream.get(), queue.owner, queue.graph, {}, true};
    }

    std::shared_ptr<void> allocate(halide_buffer_t &buffer, int64_t bytes, const Queue &queue,
                                   bool is_scratch) const override {
        constexpr uintptr_t alignment = 16;
        const auto size = static_cast<size_t>(bytes);
        std::shared_ptr<void> memory = queue.allocator != nullptr
                                           ? (*queue.allocator)({size, ordinal, queue.stream.get(), is_scratch})
                                           : from_driver(size);
        const auto address = reinterpret_cast<uintptr_t>(memory.get());
        if (address == 0 || address % alignment != 0) {
            throw Error(address == 0 ? "the CUDA device has no room for " + std::to_string(bytes) + " bytes"
                                     : "the context's allocator must give memory that is aligned to 16 bytes");
        }
        wrap(buffer, address);
        return memory;
    }

    std::shared_ptr<void> wrap(halide_buffer_t &buffer, uint64_t memory) const override {
        buffer.device = memory;
        buffer.device_interface = interface;
        return nullptr;
    }

    uint64_t handle_of(halide_buffer_t &buffer) const override {
        return buffer.device;
    }

    /** A graph must not repeat it, so during a capture it takes a stream of the library's. */
    void upload(halide_buffer_t &buffer, const Queue &queue) const override {
        const CudaScope scope(context());
        HalideGpu::upload(buffer, queue.graph == nullptr ? queue : Queue{this, {std::shared_ptr<void>(), aside}});
    }

    /** The scope lets it wait while this thread is capturing another stream. */
    void download(halide_buffer_t &buffer, const Queue &queue) const override {
        const CudaScope scope(context());
        HalideGpu::download(buffer, queue);
    }

    std::unique_ptr<Fence> new_fence() const override {
        return std::make_unique<CudaFence>(*this);
    }

    void wait_for_callers() const override {
        const CudaScope scope(context());
        check_cuda(call_cuda(Cu::CtxSynchronize), "the CUDA device failed");
    }

private:
    std::shared_ptr<void> from_driver(size_t bytes) const {
        const CudaScope scope(context());
        uint64_t address = 0;
        if (call_cuda(Cu::MemAlloc, &address, bytes) != 0) {
            return nullptr;
        }
        return {runtime::as_pointer(address), [this, address](void * /*memory*/) {
                    const CudaScope freeing(context());
                    call_cuda(Cu::MemFree, address);
                }};
    }

    int ordinal;
    void *aside = nullptr;
};

int count_cuda_devices() {
    static const int count = [] {
        load_driver("CUDA", "cuInit", "libcuda.so.1");
        // A pipeline would hand these to the runtime, but the layer needs them before its first one runs.
        for (int index = 0, wanted = spillway_cuda_symbols_wanted(); index < wanted; index++) {
            spillway_cuda_set_symbol(index, dlsym(RTLD_DEFAULT, runtime::cuda_symbols.at(static_cast<size_t>(index))));
        }
        int found = 0;
        check_cuda(call_cuda(Cu::Init, 0U), "no CUDA device would open");
        check_cuda(call_cuda(Cu::DeviceGetCount, &found), "no CUDA device would open");
        halide_set_cuda_acquire_context([](void *call, void **context, bool /*create*/) {
            *context = static_cast<HalideCall *>(call)->queue.gpu->context();
            return 0;
        });
        halide_set_cuda_get_stream([](void *call, void * /*context*/, void **stream) {
            *stream = static_cast<HalideCall *>(call)->queue.stream.get();
            return 0;
        });
        return found > 0 ? found : throw Error("no CUDA device would open: there is none");
    }();
    return count;
}

int cuda_device_at(int ordinal) {
    int device = 0;
    check_cuda(call_cuda(Cu::DeviceGet, &device, ordinal), "no CUDA device would open");
    return device;
}

int attribute_of(int ordinal, int attribute) {
    int value = 0;
    check_cuda(call_cuda(Cu::DeviceGetAttribute, &value, attribute, cuda_device_at(ordinal)),
               "the CUDA device would not describe itself");
    return value;
}

int least_attribute(int attribute) {
    int least = INT32_MAX;
    for (int ordinal = 0; ordinal < count_cuda_devices(); ordinal++) {
        least = std::min(least, attribute_of(ordinal, attribute));
    }
    return least;
}

/** As Halide chooses. */
int usual_cuda_device() {
    int chosen = halide_get_gpu_device(nullptr);
    if (chosen != -1) {
        return chosen;
    }
    for (int ordinal = 0, most = 0; ordinal < count_cuda_devices(); ordinal++) {
        const int units = attribute_of(ordinal, cu_device_attribute_multiprocessor_count);
        if (units >= most) {
            most = units;
            chosen = ordinal;
        }
    }
    return chosen;
}

const Gpu &cuda_gpu(int ordinal) {
    if (ordinal < 0 || ordinal >= count_cuda_devices()) {
        throw Error("there is no CUDA device " + std::to_string(ordinal) + "; this machine has " +
                    std::to_string(count_cuda_devices()));
    }
    static ForkSafeMutex mutex;
    static auto *const opened = new std::map<int, CudaGpu>;
    const std::lock_guard lock(mutex);
    if (const auto found = opened->find(ordinal); found != opened->end()) {
        return found->second;
    }
    void *primary = nullptr;
    check_cuda(call_cuda(Cu::DevicePrimaryCtxRetain, &primary, cuda_device_at(ordinal)),
               "the CUDA device would not open");
    return opened->try_emplace(ordinal, ordinal, primary).first->second;
}

}  // namespace

void start_cuda() {
    count_cuda_devices();
}

CudaDevice least_cuda_device() {
    // As the runtime shares it out. The driver keeps 1 KB for each block.
    const int large = least_attribute(cu_device_attribute_shared_memory_per_multiprocessor) / 2 - 1024;
    return {least_attribute(cu_device_attribute_compute_capability_major),
            least_attribute(cu_device_attribute_multiprocessor_count), large};
}

HostWord host_word(const Gpu &cuda, int32_t number) {
    constexpr size_t words = 1024;
    const CudaScope scope(cuda.context());
    // Never freed, since a graph may hold its address.
    static void *const page = [] {
        void *memory = nullptr;
        check_cuda(call_cuda(Cu::MemHostAlloc, &memory, words * sizeof(int32_t), cu_host_alloc_portable_and_mapped),
                   "CUDA would not map a page of the host's memory");
        return std::memset(memory, 0, words * sizeof(int32_t));
    }();
    uint64_t mapped = 0;
    check_cuda(call_cuda(Cu::MemHostGetDevicePointer, &mapped, page, 0U),
               "CUDA would not map a page of the host's memory");
    const size_t word = static_cast<uint32_t>(number) % words;
    return {static_cast<int32_t *>(page) + word, mapped + word * sizeof(int32_t)};
}

Queue cuda_queue(int device, void *stream) {
    static const int usual = usual_cuda_device();
    return cuda_queue(cuda_gpu(device == -1 ? usual : device), stream);
}

Queue cuda_queue(const Gpu &cuda, void *stream) {
    Queue queue = cuda.own_queue();
    if (reinterpret_cast<uintptr_t>(stream) > cu_stream_legacy) {
        queue.stream = std::shared_ptr<void>(std::shared_ptr<void>(), stream);
        runtime::DeviceQueue identified = queue.gpu->for_runtime(queue);
        runtime::identify_queue(identified, std::this_thread::get_id());
        queue.owner = identified.owner;
        queue.graph = identified.graph;
    }
    return queue;
}

const Gpu &cuda_home_of(uint64_t pointer, int64_t bytes) {
    start_cuda();
    int ordinal = 0;
    for (const uint64_t byte : {pointer, pointer + static_cast<uint64_t>(bytes) - 1}) {
        check_cuda(call_cuda(Cu::PointerGetAttribute, &ordinal, cu_pointer_attribute_device_ordinal, byte),
                   "the view does not lie in CUDA's memory");
    }
    return cuda_gpu(ordinal);
}

}  // namespace spillway::sparse

// Halide's runtime would release its modules at exit, when the driver's own state may already be gone.
extern "C" void halide_cuda_cleanup() {}
