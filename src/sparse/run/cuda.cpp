// CUDA, in each device's primary context, which is the one that its runtime API and PyTorch use.

#include <atomic>
#include <map>

#include <HalideRuntimeCuda.h>

#include <spillway/sparse/pattern.h>

#include "sparse/run/gpus.h"
#include "sparse/run/halide_call.h"
#include "support/fork_safe_mutex.h"

namespace spillway::sparse {
namespace {

constexpr uintptr_t cu_stream_legacy = 1;
constexpr uintptr_t cu_stream_per_thread = 2;
constexpr int cu_device_attribute_multiprocessor_count = 16;
constexpr int cu_device_attribute_compute_capability_major = 75;
constexpr int cu_device_attribute_shared_memory_per_multiprocessor = 81;
constexpr int cu_pointer_attribute_device_ordinal = 9;

void check_cuda(int result, const char *failure) {
    if (result != 0) {
        throw Error(failure + (" (CUDA's error " + std::to_string(result)) + ")");
    }
}

/** Makes a call that needs a current context, and returns its result. */
template<typename Action>
int in_context(void *context, Action action) {
    check_cuda(SPILLWAY_DRIVER(cuCtxPushCurrent_v2, int, context), "the CUDA context is lost");
    const int result = action();
    SPILLWAY_DRIVER(cuCtxPopCurrent_v2, int, &context);
    return result;
}

class CudaGpu : public HalideGpu {
public:
    explicit CudaGpu(void *primary) : HalideGpu(halide_cuda_device_interface(), primary) {}

    Device device() const override {
        return Device::Cuda;
    }

    Queue own_queue() const override {
        return {this};
    }

    uint64_t handle_of(halide_buffer_t &buffer) const override {
        return buffer.device;
    }

    void wait_for_earlier(const Queue & /*queue*/) const override {
        static const auto synchronize = reinterpret_cast<int (*)()>(driver_function("cuCtxSynchronize"));
        check_cuda(in_context(context(), synchronize), "the CUDA device failed");
    }
};

int count_cuda_devices() {
    static const int count = [] {
        load_driver("CUDA", "cuInit", "libcuda.so.1");
        int found = 0;
        check_cuda(SPILLWAY_DRIVER(cuInit, int, 0U), "no CUDA device would open");
        check_cuda(SPILLWAY_DRIVER(cuDeviceGetCount, int, &found), "no CUDA device would open");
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
    check_cuda(SPILLWAY_DRIVER(cuDeviceGet, int, &device, ordinal), "no CUDA device would open");
    return device;
}

int attribute_of(int ordinal, int attribute) {
    int value = 0;
    check_cuda(SPILLWAY_DRIVER(cuDeviceGetAttribute, int, &value, attribute, cuda_device_at(ordinal)),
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

/** Freeing needs a current context, but any will do. */
std::atomic<void *> an_open_context = nullptr;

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
    check_cuda(SPILLWAY_DRIVER(cuDevicePrimaryCtxRetain, int, &primary, cuda_device_at(ordinal)),
               "the CUDA device would not open");
    an_open_context = primary;
    return opened->try_emplace(ordinal, primary).first->second;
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

void release_idle_cuda_memory() noexcept {
    try {
        if (void *context = an_open_context) {
            in_context(context, [] { return halide_cuda_release_unused_device_allocations(nullptr); });
        }
    } catch (const Error &) {
        return;  // at exit, or in a forked child, there is nothing to give back
    }
}

Queue cuda_queue(int device, void *stream) {
    static const int usual = usual_cuda_device();
    Queue queue = cuda_gpu(device == -1 ? usual : device).own_queue();
    const auto handle = reinterpret_cast<uintptr_t>(stream);
    if (handle <= cu_stream_legacy) {
        return queue;
    }
    // A replay would repeat the kernels, but not what the layer knows of its copies and scratch.
    int is_capturing = 0;
    const auto ask = [&] { return SPILLWAY_DRIVER(cuStreamIsCapturing, int, stream, &is_capturing); };
    check_cuda(in_context(queue.gpu->context(), ask), "the context's stream is not valid");
    if (is_capturing != 0) {
        throw Error("the context's stream is being captured, and a layer's passes can't be part of a CUDA graph");
    }
    queue.stream = std::shared_ptr<void>(std::shared_ptr<void>(), stream);
    queue.thread = handle == cu_stream_per_thread ? std::this_thread::get_id() : std::thread::id();
    return queue;
}

const Gpu &cuda_home_of(uint64_t pointer, int64_t bytes) {
    start_cuda();
    int ordinal = 0;
    for (const uint64_t byte : {pointer, pointer + static_cast<uint64_t>(bytes) - 1}) {
        check_cuda(SPILLWAY_DRIVER(cuPointerGetAttribute, int, &ordinal, cu_pointer_attribute_device_ordinal, byte),
                   "the view does not lie in CUDA's memory");
    }
    return cuda_gpu(ordinal);
}

}  // namespace spillway::sparse

// Halide's runtime would release its modules at exit, when the driver's own state may already be gone.
extern "C" void halide_cuda_cleanup() {}
