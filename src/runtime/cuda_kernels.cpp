#include "runtime/cuda_kernels.h"

#include <map>
#include <mutex>
#include <string_view>
#include <tuple>

#include "runtime/cuda.h"
#include "runtime/register_cap.h"

namespace spillway::runtime {
namespace {

constexpr int cu_jit_max_registers = 0;
constexpr int cu_func_max_dynamic_shared_size_bytes = 8;

struct Function {
    void *handle = nullptr;
    int32_t parameters = 0;
};

/** Contexts go by their ids, since a new one can have a destroyed one's address. */
struct Loaded {
    std::mutex mutex;
    std::map<std::pair<uint64_t, size_t>, void *> modules;                          // by the hash of their PTX
    std::map<std::tuple<uint64_t, const void *, std::string>, Function> functions;  // by its address, and their key
};

/** Never destroyed, since pipelines may run during exit. */
Loaded &loaded() {
    static auto *instance = new Loaded;
    return *instance;
}

/** From the entry's name to the end of its parameters; empty if no name has the marker. */
std::string_view declaration_of(std::string_view ptx, std::string_view marker) {
    constexpr std::string_view entry = ".entry ";
    for (size_t at = ptx.find(entry); at != std::string_view::npos; at = ptx.find(entry, at)) {
        at += entry.size();
        const std::string_view declaration = ptx.substr(at, ptx.find(')', at) - at);
        if (declaration.substr(0, declaration.find('(')).find(marker) != std::string_view::npos) {
            return declaration;
        }
    }
    return {};
}

Function load_function(uint64_t context, const Limits &limits, const CudaKernel &kernel) {
    const std::string_view ptx(reinterpret_cast<const char *>(kernel.source->host));
    void *&module = loaded().modules[{context, std::hash<std::string_view>()(ptx)}];
    // With Halide's options, the driver gives the same code, and finds it in its cache.
    void *cap = as_pointer(static_cast<uint64_t>(cuda_register_cap()));
    if (module == nullptr && call_cuda(Cu::ModuleLoadDataEx, &module, ptx.data(), load_options_for(ptx, 1),
                                       &cu_jit_max_registers, &cap) != 0) {
        module = nullptr;
        return {};
    }
    const std::string_view key(kernel.key);
    const std::string_view declaration = declaration_of(ptx, key.substr(0, key.find(' ')));
    const std::string name(declaration.substr(0, declaration.find('(')));
    Function function;
    if (call_cuda(Cu::ModuleGetFunction, &function.handle, module, name.c_str()) != 0 ||
        call_cuda(Cu::FuncSetAttribute, function.handle, cu_func_max_dynamic_shared_size_bytes,
                  static_cast<int>(std::max(limits.large_shared_per_block, limits.shared_per_block))) != 0) {
        return {};
    }
    for (size_t at = 0; (at = declaration.find(".param", at + 1)) != std::string_view::npos;) {
        function.parameters++;
    }
    return function;
}

/** The context must be current. The handle is null if the kernel would not load. */
Function function_of(const Device &device, const Limits &limits, const CudaKernel &kernel) {
    uint64_t context = 0;
    if (call_cuda(Cu::CtxGetId, device.context, &context) != 0) {
        return {};
    }
    const std::lock_guard lock(loaded().mutex);
    Function &function = loaded().functions[{context, kernel.source->host, kernel.key}];
    return function = function.handle != nullptr ? function : load_function(context, limits, kernel);
}

}  // namespace

int64_t cuda_resident_blocks(const Device &device, const Limits &limits, const CudaKernel &kernel,
                             const Request &request) {
    const CudaScope scope(device.context);
    void *handle = function_of(device, limits, kernel).handle;
    int blocks = 0;
    return handle != nullptr &&
                   call_cuda(Cu::OccupancyMaxActiveBlocks, &blocks, handle, static_cast<int>(request.threads),
                             static_cast<size_t>(request.shared_bytes)) == 0
               ? blocks
               : 0;
}

std::string cuda_launch(const Device &device, const Limits &limits, const CudaKernel &kernel, const CudaShape &shape,
                        void **arguments) {
    const CudaScope scope(device.context);
    const Function function = function_of(device, limits, kernel);
    if (function.handle == nullptr) {
        return "the driver would not load it. Set Options::shared_limit to 49152 to do without.";
    }
    if (function.parameters != shape.arguments) {
        return "a later lowering pass changed its arguments. Set Options::shared_limit to 49152 to do without.";
    }
    const auto &[blocks, threads, shared_bytes, count] = shape;
    const int result = call_cuda(Cu::LaunchKernel, function.handle, blocks[0], blocks[1], blocks[2], threads[0],
                                 threads[1], threads[2], shared_bytes, device.queue, arguments, nullptr);
    return result == 0 ? "" : "cuLaunchKernel gave error " + std::to_string(result) + ".";
}

}  // namespace spillway::runtime
