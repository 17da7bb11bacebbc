#include "runtime/cuda_kernels.h"

#include <map>
#include <mutex>

#include "runtime/cuda.h"

namespace spillway::runtime {
namespace {

constexpr int cu_func_max_dynamic_shared_size_bytes = 8;
constexpr int cu_error_out_of_memory = 2;

struct Module {
    void *handle = nullptr;
    std::map<std::string, void *, std::less<>> functions;
};

struct Loaded {
    std::mutex mutex;
    /** By their context's id and their own. A new context can have a destroyed one's address. */
    std::map<std::pair<uint64_t, uint64_t>, Module> modules;
    /** Before CUDA 12 a context has no id, but a byte of its memory does, which goes when the context goes. */
    std::map<void *, Memory> witnesses;
};

/** Never destroyed, since pipelines may run during exit. */
Loaded &loaded() {
    static auto *instance = new Loaded;
    return *instance;
}

/** These return a CUresult. The context must be current, and the mutex held. */
int find_context_id(const DeviceQueue &device, uint64_t &id) {
    if (cuda_function(Cu::CtxGetId) != nullptr) {
        return call_cuda(Cu::CtxGetId, device.context, &id);
    }
    Memory &witness = loaded().witnesses[device.context];
    if (witness.handle == 0 || !cuda_driver.is_alive(device, witness)) {
        witness = cuda_driver.allocate(device, 1).value_or(Memory());
    }
    id = witness.identity;
    return witness.handle != 0 ? 0 : cu_error_out_of_memory;
}

int load_function(const Limits &limits, const CudaKernel &kernel, Module &module, void *&function) {
    void *handle = module.handle;
    int result = handle != nullptr ? 0 : call_cuda(Cu::ModuleLoadData, &handle, kernel.ptx);
    if (result == 0) {
        module.handle = handle;
        result = call_cuda(Cu::ModuleGetFunction, &function, handle, kernel.name);
    }
    if (result == 0 && limits.large_shared_per_block > limits.shared_per_block) {
        result = call_cuda(Cu::FuncSetAttribute, function, cu_func_max_dynamic_shared_size_bytes,
                           static_cast<int>(limits.large_shared_per_block));
    }
    if (result == 0) {
        module.functions.emplace(kernel.name, function);
    }
    return result;
}

int find_function(const DeviceQueue &device, const Limits &limits, const CudaKernel &kernel, void *&function) {
    const std::lock_guard lock(loaded().mutex);
    uint64_t context = 0;
    if (const int result = find_context_id(device, context); result != 0) {
        return result;
    }
    Module &module = loaded().modules[{context, kernel.module_id}];
    const auto known = module.functions.find(kernel.name);
    if (known == module.functions.end()) {
        return load_function(limits, kernel, module, function);
    }
    function = known->second;
    return 0;
}

std::string described(int result) {
    const char *name = nullptr;
    const bool has_name = call_cuda(Cu::GetErrorName, result, &name) == 0 && name != nullptr;
    return "error " + std::to_string(result) + (has_name ? std::string(", ") + name : "") + ".";
}

}  // namespace

int64_t cuda_resident_blocks(const DeviceQueue &device, const Limits &limits, const CudaKernel &kernel,
                             const PoolRequest &request) {
    const CudaScope scope(device.context);
    void *function = nullptr;
    int blocks = 0;
    return find_function(device, limits, kernel, function) == 0 &&
                   call_cuda(Cu::OccupancyMaxActiveBlocks, &blocks, function, static_cast<int>(request.threads),
                             static_cast<size_t>(request.shared_bytes)) == 0
               ? blocks
               : 0;
}

std::string cuda_launch(const DeviceQueue &device, const Limits &limits, const CudaKernel &kernel,
                        const CudaShape &shape, void **arguments) {
    const CudaScope scope(device.context);
    void *function = nullptr;
    if (const int result = find_function(device, limits, kernel, function); result != 0) {
        return "the driver would not load it: " + described(result);
    }
    const auto &[blocks, threads, shared_bytes] = shape;
    const int result = call_cuda(Cu::LaunchKernel, function, blocks[0], blocks[1], blocks[2], threads[0], threads[1],
                                 threads[2], shared_bytes, device.queue, arguments, nullptr);
    const auto listed = [](const std::array<uint32_t, 3> &extents) {
        return std::to_string(extents[0]) + "x" + std::to_string(extents[1]) + "x" + std::to_string(extents[2]);
    };
    return result == 0 ? ""
                       : "launching " + listed(blocks) + " blocks of " + listed(threads) + " threads and " +
                             std::to_string(shared_bytes) + " bytes of shared memory gave " + described(result);
}

}  // namespace spillway::runtime
