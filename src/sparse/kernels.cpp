#include "sparse/kernels.h"

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <string>
#include <utility>

#include <dlfcn.h>
#include <sched.h>

#include <HalideRuntimeCuda.h>
#include <HalideRuntimeOpenCL.h>

#define SPILLWAY_KERNEL(function, ...) extern "C" int function(void **);
#include "kernel_table.inc"
#undef SPILLWAY_KERNEL

// Halide's runtime would release its programs at exit, when the driver's own state may already be gone.
extern "C" __attribute__((visibility("hidden"))) void halide_opencl_cleanup() {}
extern "C" __attribute__((visibility("hidden"))) void halide_cuda_cleanup() {}

namespace spillway::sparse {
namespace {

#define SPILLWAY_KERNEL(function, kind, back_end, type, variant, rows, columns)                                        \
    {function, Kind::kind, BackEnd::back_end, Type::type, Variant::variant, {rows, columns}},
const Kernel kernel_table[] = {
#include "kernel_table.inc"
};
#undef SPILLWAY_KERNEL

constexpr int most_threads = 256;  // of Halide's pool
std::atomic<int> chosen_threads{0};

// Not thread-local, since a kernel can fail on a thread of the pool.
std::mutex message_mutex;
std::string latest_message;

void keep_message(void * /*user_context*/, const char *message) {
    const std::lock_guard<std::mutex> lock(message_mutex);
    latest_message += (latest_message.empty() ? "" : "; ") + std::string(message);
    latest_message.erase(latest_message.find_last_not_of(" \n") + 1);
}

thread_local bool runs_alone = false;

/** Halide would wake its workers even for a single task. */
int run_tasks(void *user_context, halide_task_t task, int first, int count, uint8_t *closure) {
    if (count > 1 && !runs_alone && chosen_threads > 1) {
        return halide_default_do_par_for(user_context, task, first, count, closure);
    }
    int result = 0;
    for (int index = first; index < first + count && result == 0; index++) {
        result = task(user_context, index, closure);
    }
    return result;
}

void use_threads(int count) {
    cpu_set_t cores;
    if (count == 0) {
        count = sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : most_threads;
    }
    chosen_threads = std::min(count, most_threads);
    halide_set_num_threads(chosen_threads);
}

void start_runtime() {
    static std::once_flag started;
    std::call_once(started, [] {
        halide_set_error_handler(keep_message);
        halide_set_custom_do_par_for(run_tasks);
        use_threads(0);
    });
}

BackEnd best_cpu() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        const bool is_skylake = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                                __builtin_cpu_supports("avx512dq");
        return is_skylake ? BackEnd::Avx512 : BackEnd::Avx2;
    }
#endif
    return BackEnd::Baseline;
}

BackEnd allowed_cpu() {
    const char *variable = std::getenv("SPILLWAY_CPU");
    const std::string name = variable != nullptr ? variable : "";
    if (name.empty() || name == "avx512") {
        return BackEnd::Avx512;
    }
    if (name != "avx2" && name != "baseline") {
        throw Error("SPILLWAY_CPU must be avx512, avx2 or baseline, not " + name);
    }
    return name == "avx2" ? BackEnd::Avx2 : BackEnd::Baseline;
}

/** Halide's runtime aborts where the library is missing. It looks in the program first, as this does. */
bool has_driver(const char *symbol, const char *library) {
    return dlsym(RTLD_DEFAULT, symbol) != nullptr || dlopen(library, RTLD_LAZY | RTLD_GLOBAL) != nullptr;
}

}  // namespace

BackEnd open_back_end(Device device) {
    start_runtime();
    if (device == Device::Cpu) {
        return std::min(best_cpu(), allowed_cpu());
    }
    const BackEnd back_end = device == Device::OpenCL ? BackEnd::OpenCL : BackEnd::Cuda;
    const std::string name = device == Device::OpenCL ? "OpenCL" : "CUDA";
    if (device == Device::OpenCL ? !has_driver("clGetPlatformIDs", "libOpenCL.so.1")
                                 : !has_driver("cuInit", "libcuda.so.1")) {
        throw Error("this machine has no " + name + " driver");
    }
    try {
        RawBuffer probe(halide_type_of<float>(), 1);
        allocate_on_device(probe, back_end);
    } catch (const Error &error) {
        throw Error("no " + name + " device would open: " + error.what());
    }
    return back_end;
}

Processor processor_of(BackEnd back_end) {
    switch (back_end) {
    case BackEnd::Baseline:
        return {false, 4, 16};
    case BackEnd::Avx2:
        return {false, 8, 16};
    case BackEnd::Avx512:
        return {false, 16, 32};
    default:
        return gpu_processor;
    }
}

std::vector<const Kernel *> find_kernels(Kind kind, BackEnd back_end, Type type) {
    std::vector<const Kernel *> found;
    for (const Kernel &kernel : kernel_table) {
        if (kernel.kind == kind && kernel.back_end == back_end && kernel.type == type) {
            found.push_back(&kernel);
        }
    }
    return found;
}

const Kernel &find_kernel(Kind kind, BackEnd back_end, Type type) {
    const Kernel *best = nullptr;
    for (const Kernel &kernel : kernel_table) {
        const bool runs = processor_of(back_end).is_gpu ? kernel.back_end == back_end : kernel.back_end <= back_end;
        if (kernel.kind == kind && kernel.type == type && runs &&
            (best == nullptr || kernel.back_end > best->back_end)) {
            best = &kernel;
        }
    }
    return best != nullptr ? *best : throw Error("this build lacks a kernel");
}

const halide_device_interface_t *device_interface(BackEnd back_end) {
    return back_end == BackEnd::OpenCL ? halide_opencl_device_interface()
           : back_end == BackEnd::Cuda ? halide_cuda_device_interface()
                                       : nullptr;
}

uint64_t allocate_on_device(RawBuffer &buffer, BackEnd back_end) {
    check_result(buffer.device_malloc(device_interface(back_end)));
    return back_end == BackEnd::OpenCL ? halide_opencl_get_cl_mem(nullptr, buffer)
                                       : halide_cuda_get_device_ptr(nullptr, buffer);
}

void wait_for_device(BackEnd back_end) {
    if (const halide_device_interface_t *device = device_interface(back_end)) {
        check_result(halide_device_sync_global(nullptr, device));
    }
}

int thread_count() {
    start_runtime();
    return chosen_threads;
}

ThreadLimit::ThreadLimit(int threads) {
    runs_alone = threads == 1;
}

ThreadLimit::~ThreadLimit() {
    runs_alone = false;
}

void set_threads(int count) {
    if (count < 0) {
        throw Error("the number of threads can't be " + std::to_string(count));
    }
    start_runtime();
    use_threads(count);
}

void check_result(int code) {
    if (code != 0) {
        const std::lock_guard<std::mutex> lock(message_mutex);
        const std::string message = std::exchange(latest_message, "");
        throw Error(message.empty() ? "a kernel failed with Halide's error " + std::to_string(code) : message);
    }
}

}  // namespace spillway::sparse
