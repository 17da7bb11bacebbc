// OpenCL, in the context of the caller's queue, or else in one that Halide's runtime chooses.

#include <map>

#include <dlfcn.h>

#include <HalideRuntimeOpenCL.h>

#include <spillway/sparse/pattern.h>

#include "sparse/run/gpus.h"
#include "sparse/run/halide_call.h"
#include "support/fork_safe_mutex.h"

// The runtime's default for halide_acquire_cl_context calls this, and can't itself be called once it is replaced.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct _cl_context;
struct _cl_command_queue;
namespace Halide::Runtime::Internal::OpenCL {
int create_opencl_context(void *user_context, _cl_context **context, _cl_command_queue **queue);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace spillway::sparse {
namespace {

constexpr uint32_t cl_context_devices = 0x1081;
constexpr uint32_t cl_queue_context = 0x1090;
constexpr uint32_t cl_queue_properties = 0x1093;
constexpr uint64_t cl_queue_out_of_order_exec_mode_enable = 1;
constexpr uint32_t cl_mem_size = 0x1102;
constexpr uint32_t cl_mem_context = 0x1106;

void check_opencl(int32_t result, const char *failure) {
    if (result != 0) {
        throw Error(failure + (" (OpenCL's error " + std::to_string(result)) + ")");
    }
}

template<typename Result, typename... Arguments>
Result call_opencl(const char *name, Arguments... arguments) {
    void *function = dlsym(RTLD_DEFAULT, name);
    return function != nullptr ? reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...)
                               : throw Error(std::string("OpenCL's driver has no ") + name);
}

/** Remembers the queue, and waits for all of its work. */
class OpenClFence : public Fence {
public:
    void precede(const Queue &queue) override {
        if (!(queue == earlier)) {
            finish();
        }
    }

    void record(const Queue &queue) noexcept override {
        earlier = queue;
    }

    void finish() noexcept override {
        static const auto cl_finish = reinterpret_cast<int32_t (*)(void *)>(dlsym(RTLD_DEFAULT, "clFinish"));
        if (earlier.gpu != nullptr) {
            cl_finish(earlier.stream.get());
        }
        earlier = {};
    }

private:
    Queue earlier;
};

/** A queue that is never released. */
std::shared_ptr<void> lasting(void *queue) {
    return {std::shared_ptr<void>(), queue};
}

class OpenClGpu : public HalideGpu {
public:
    OpenClGpu(void *its_context, void *its_queue)
        : HalideGpu(halide_opencl_device_interface(), its_context), queue(its_queue) {}

    Device device() const override {
        return Device::OpenCL;
    }

    Queue own_queue() const override {
        return {this, lasting(queue)};
    }

    uint64_t handle_of(halide_buffer_t &buffer) const override {
        return halide_opencl_get_cl_mem(nullptr, &buffer);
    }

    runtime::DeviceQueue for_runtime(const Queue &where) const override {
        static const auto symbols = [] {
            decltype(runtime::DeviceQueue::symbols) found{};
            std::transform(runtime::opencl_symbols.begin(), runtime::opencl_symbols.end(), found.begin(),
                           [](const char *name) { return dlsym(RTLD_DEFAULT, name); });
            return found;
        }();
        return {runtime::Api::OpenCL, context(), where.stream.get(), 0, nullptr, symbols, true};
    }

    std::shared_ptr<void> allocate(halide_buffer_t &buffer, int64_t /*bytes*/, const Queue & /*queue*/,
                                   bool /*is_scratch*/) const override {
        HalideCall call(own_queue());
        call.check(halide_device_malloc(&call, &buffer, interface));
        return undone_by(halide_device_free, buffer);
    }

    std::shared_ptr<void> wrap(halide_buffer_t &buffer, uint64_t memory) const override {
        HalideCall call(own_queue());
        call.check(halide_device_wrap_native(&call, &buffer, memory, interface));
        return undone_by(halide_device_detach_native, buffer);
    }

    std::unique_ptr<Fence> new_fence() const override {
        return std::make_unique<OpenClFence>();
    }

    void wait_for_callers() const override {
        wait(own_queue());
    }

private:
    std::shared_ptr<void> undone_by(int (*undo)(void *, halide_buffer_t *), halide_buffer_t buffer) const {
        buffer.dimensions = 0;  // which may not last
        return {nullptr, [this, undo, buffer](void * /*nothing*/) mutable {
                    HalideCall call(own_queue());
                    undo(&call, &buffer);
                }};
    }

    void *queue;
};

/** Holding a queue of the context keeps it alive, so no other can take its address. */
const Gpu &opencl_gpu(void *context, void *queue = nullptr) {
    static ForkSafeMutex mutex;
    static auto *const opened = new std::map<void *, OpenClGpu>;
    const std::lock_guard lock(mutex);
    if (const auto found = opened->find(context); found != opened->end()) {
        return found->second;
    }
    if (queue == nullptr) {
        void *device = nullptr;
        check_opencl(call_opencl<int32_t>("clGetContextInfo", context, cl_context_devices, sizeof(device), &device,
                                          static_cast<size_t *>(nullptr)),
                     "an OpenCL context must have one device");
        int32_t result = 0;
        queue = call_opencl<void *>("clCreateCommandQueue", context, device, uint64_t{0}, &result);
        check_opencl(result, "the OpenCL context would give no queue");
    }
    return opened->try_emplace(context, context, queue).first->second;
}

/** What the runtime opened for a call with no GPU. Only the first call of own_gpu makes one. */
_cl_context *own_context = nullptr;
_cl_command_queue *own_command_queue = nullptr;

const Gpu &own_gpu() {
    static const Gpu &gpu = []() -> const Gpu & {
        load_driver("OpenCL", "clGetPlatformIDs", "libOpenCL.so.1");
        try {
            // This has the runtime find the driver's functions, and then ask for a context.
            HalideCall call({});
            call.check(halide_device_sync_global(&call, halide_opencl_device_interface()));
        } catch (const Error &error) {
            throw Error(std::string("no OpenCL device would open: ") + error.what());
        }
        return opencl_gpu(own_context, own_command_queue);
    }();
    return gpu;
}

template<typename Value>
Value queue_info(void *queue, uint32_t name) {
    Value value{};
    check_opencl(call_opencl<int32_t>("clGetCommandQueueInfo", queue, name, sizeof(value), &value,
                                      static_cast<size_t *>(nullptr)),
                 "the context's stream is not an OpenCL queue");
    return value;
}

template<typename Value>
Value memory_info(uint64_t memory, uint32_t name) {
    Value value{};
    check_opencl(call_opencl<int32_t>("clGetMemObjectInfo", static_cast<uintptr_t>(memory), name, sizeof(value), &value,
                                      static_cast<size_t *>(nullptr)),
                 "the view's memory is not a cl_mem");
    return value;
}

}  // namespace

void start_opencl() {
    own_gpu();
}

Queue opencl_queue(void *queue) {
    if (queue == nullptr) {
        return own_gpu().own_queue();
    }
    if ((queue_info<uint64_t>(queue, cl_queue_properties) & cl_queue_out_of_order_exec_mode_enable) != 0) {
        throw Error("the context's OpenCL queue must run its work in order");
    }
    const Gpu &gpu = opencl_gpu(queue_info<void *>(queue, cl_queue_context));
    call_opencl<int32_t>("clRetainCommandQueue", queue);
    return {&gpu, {queue, [](void *held) { call_opencl<int32_t>("clReleaseCommandQueue", held); }}};
}

const Gpu &opencl_home_of(uint64_t memory, int64_t bytes) {
    start_opencl();
    if (const auto size = memory_info<size_t>(memory, cl_mem_size); size < static_cast<size_t>(bytes)) {
        throw Error("the view spans " + std::to_string(bytes) + " bytes, but its cl_mem has " + std::to_string(size));
    }
    return opencl_gpu(memory_info<void *>(memory, cl_mem_context));
}

}  // namespace spillway::sparse

// These stand in for the runtime's weak functions. OpenCL needs no lock, since each launch has its own cl_kernel.
extern "C" {

int halide_acquire_cl_context(void *user_context, _cl_context **context, _cl_command_queue **queue, bool /*create*/) {
    using namespace spillway::sparse;
    const Queue &where = static_cast<HalideCall *>(user_context)->queue;
    if (where.gpu != nullptr) {
        *context = static_cast<_cl_context *>(where.gpu->context());
        *queue = static_cast<_cl_command_queue *>(where.stream.get());
        return 0;
    }
    *context = nullptr;
    *queue = nullptr;
    const int result = Halide::Runtime::Internal::OpenCL::create_opencl_context(user_context, context, queue);
    own_context = *context;
    own_command_queue = *queue;
    return result;
}

int halide_release_cl_context(void * /*user_context*/) {
    return 0;
}

// It would release its programs at exit, when the driver's own state may already be gone.
void halide_opencl_cleanup() {}
}
