#include "lowering/ir/ir.h"
#include "runtime/driver.h"

namespace spillway {
namespace {

using namespace lowering;

/** Calls into the runtime that JIT pipelines share. */
class JitRuntime {
public:
    explicit JitRuntime(const Target &target)
        : modules(JITSharedRuntime::get(nullptr, target.with_feature(Target::JIT))) {
        JITHandlers handlers;
        handlers.custom_error = [](JITUserContext *, const char *) {};  // the return codes say enough
        JITSharedRuntime::populate_jit_handlers(&context, handlers);
    }

    template<typename Result = int, typename... Args>
    Result call(const std::string &name, Args... args) {
        for (const JITModule &module : modules) {
            if (void *address = module.find_symbol_by_name(name).address) {
                return reinterpret_cast<Result (*)(void *, Args...)>(address)(&context, args...);
            }
        }
        refuse("Halide's runtime has no " + name + ".");
    }

private:
    std::vector<JITModule> modules;
    JITUserContext context;
};

struct Description {
    runtime::Limits limits;
    std::string name;
};

std::optional<Description> describe(const runtime::DeviceQueue &device, int host_threads) {
    struct alignas(std::max_align_t) Opaque {
        std::array<char, runtime::opaque_bytes> bytes;
    } call, lease;
    spillway_call_begin_at(&call, runtime::abi_version);
    std::optional<Description> found;
    if (spillway_lease_open(&lease, &call, static_cast<int32_t>(device.api), device.context, device.queue,
                            device.symbols.data()) == 0) {
        found = {{}, spillway_lease_device_name(&lease, host_threads)};
        spillway_lease_limits(&lease, &found->limits);
    }
    spillway_call_end(nullptr, &call);
    return found;
}

std::optional<Description> describe_gpu(const Target &target, DeviceAPI api) {
    JitRuntime jit(target);
    runtime::DeviceQueue device;
    // Acquiring a context does not load the OpenCL library, but synchronizing does.
    if (api == DeviceAPI::OpenCL &&
        jit.call("halide_opencl_device_sync", static_cast<halide_buffer_t *>(nullptr)) == 0 &&
        jit.call("halide_acquire_cl_context", &device.context, &device.queue, true) == 0) {
        jit.call("halide_release_cl_context");
        device.api = runtime::Api::OpenCL;
        for (size_t i = 0; i < device.symbols.size(); i++) {
            device.symbols.at(i) = jit.call<void *>("halide_opencl_get_symbol", runtime::opencl_symbols.at(i));
        }
    } else if (api == DeviceAPI::CUDA && jit.call("halide_cuda_acquire_context", &device.context, true) == 0) {
        jit.call("halide_cuda_release_context");
        device.api = runtime::Api::CUDA;
        for (int i = 0, wanted = spillway_cuda_symbols_wanted(); i < wanted; i++) {
            spillway_cuda_set_symbol(
                i, jit.call<void *>("halide_cuda_get_symbol", runtime::cuda_symbols.at(static_cast<size_t>(i))));
        }
    } else {
        return std::nullopt;
    }
    return describe(device, 0);
}

}  // namespace

Device Device::query(const Halide::Target &target) {
    Device device;
    device.host_threads = JITSharedRuntime::get_num_threads();
    device.host_name = describe({}, device.host_threads).value_or(Description()).name;
    const DeviceAPI api = get_default_device_api_for_target(target);
    if (api == DeviceAPI::Host) {
        return device;
    }
    const std::optional<Description> gpu = describe_gpu(target, api);
    if (!gpu) {
        refuse("there is no OpenCL or CUDA device here for " + target.to_string() +
               ". Describe one in a spillway::Device.");
    }
    const runtime::Limits &limits = gpu->limits;
    device.name = gpu->name;
    device.compute_units = static_cast<int>(limits.compute_units);
    device.threads_per_unit = static_cast<int>(limits.threads_per_unit);
    device.shared_per_unit = limits.shared_per_unit;
    device.shared_per_block = limits.shared_per_block;
    device.large_shared_per_block = limits.large_shared_per_block;
    device.cache_bytes = limits.cache_bytes;
    device.max_allocation = limits.max_allocation;
    device.max_threads = static_cast<int>(limits.max_threads);
    std::copy(limits.max_thread_extents.begin(), limits.max_thread_extents.end(), device.max_thread_extents.begin());
    return device;
}

}  // namespace spillway
