#include "runtime/opencl_kernels.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/opencl.h"

namespace spillway::runtime {
namespace {

constexpr uint32_t cl_device_max_constant_buffer_size = 0x1020;
constexpr uint32_t cl_device_max_constant_args = 0x1021;
constexpr uint32_t cl_kernel_function_name = 0x1190;
constexpr uint32_t cl_kernel_work_group_size = 0x11B0;

/** Positions in opencl_program_symbols. */
enum ProgramSymbol : size_t {
    CreateProgram,
    BuildProgram,
    CreateKernels,
    GetKernelInfo,
    GetWorkGroupInfo,
    ReleaseKernel,
    ReleaseProgram
};

/** The threads that each kernel is allowed, by the letters and digits of its name. */
using KernelLimits = std::multimap<std::string, int64_t>;

struct Answers {
    std::mutex mutex;
    std::map<std::pair<void *, int64_t>, std::optional<int64_t>> by_identity;
    std::map<std::pair<void *, size_t>, KernelLimits> by_source;
};

/** Never destroyed, since pipelines may run during exit. */
Answers &answers() {
    static auto *instance = new Answers;
    return *instance;
}

/** Halide names a kernel after its stage, but spells the other characters in more than one way. */
std::string letters_and_digits(std::string name) {
    name.erase(std::remove_if(name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0; }),
               name.end());
    return name;
}

template<typename Result = int32_t, typename... Args>
Result call(const Program &program, ProgramSymbol function, Args... args) {
    return reinterpret_cast<Result (*)(Args...)>(program.symbols[opencl_symbols.size() + function])(args...);
}

/** Those that Halide's runtime builds with, so that the driver gives the same code, or finds it cached. */
std::string options_for(const DeviceQueue &device, void *id, const Program &program) {
    uint64_t constant_bytes = 0;
    uint32_t constant_args = 0;
    get_info(device, GetDeviceInfo, id, cl_device_max_constant_buffer_size, constant_bytes);
    get_info(device, GetDeviceInfo, id, cl_device_max_constant_args, constant_args);
    return "-D MAX_CONSTANT_BUFFER_SIZE=" + std::to_string(constant_bytes) +
           " -D MAX_CONSTANT_ARGS=" + std::to_string(constant_args) + " " + program.build_options;
}

std::string_view source_of(const Program &program) {
    return {reinterpret_cast<const char *>(program.source->host), program.source->size_in_bytes()};
}

KernelLimits build_and_ask(const DeviceQueue &device, void *id, const Program &program) {
    const std::string source(source_of(program));
    const char *text = source.c_str();
    int32_t error = 0;
    void *built = call<void *>(program, CreateProgram, device.context, 1U, &text, nullptr, &error);
    if (error != 0) {
        return {};
    }
    uint32_t count = 0;
    std::vector<void *> kernels;
    if (call(program, BuildProgram, built, 1U, &id, options_for(device, id, program).c_str(), nullptr, nullptr) == 0 &&
        call(program, CreateKernels, built, 0U, nullptr, &count) == 0) {
        kernels.resize(count);
        kernels.resize(call(program, CreateKernels, built, count, kernels.data(), nullptr) == 0 ? count : 0);
    }
    KernelLimits limits;
    for (void *kernel : kernels) {
        size_t length = 0;
        call(program, GetKernelInfo, kernel, cl_kernel_function_name, size_t{0}, nullptr, &length);
        std::string name(length, 0);
        size_t threads = 0;
        if (call(program, GetKernelInfo, kernel, cl_kernel_function_name, length, name.data(), nullptr) == 0 &&
            call(program, GetWorkGroupInfo, kernel, id, cl_kernel_work_group_size, sizeof(threads), &threads,
                 nullptr) == 0) {
            limits.emplace(letters_and_digits(name), threads);
        }
        call(program, ReleaseKernel, kernel);
    }
    call(program, ReleaseProgram, built);
    return limits;
}

}  // namespace

std::optional<int64_t> kernel_threads(const DeviceQueue &device, int64_t identity, const char *launch,
                                      const Program &program) {
    void *id = device_id(device);
    const std::lock_guard lock(answers().mutex);
    if (const auto known = answers().by_identity.find({id, identity}); known != answers().by_identity.end()) {
        return known->second;
    }
    const auto [entry, is_new] =
        answers().by_source.try_emplace({id, std::hash<std::string_view>()(source_of(program))});
    if (is_new) {
        entry->second = build_and_ask(device, id, program);
    }
    const std::string prefix = "kernel" + letters_and_digits(launch);
    std::optional<int64_t> fewest;
    for (const auto &[name, threads] : entry->second) {
        if (name.compare(0, prefix.size(), prefix) == 0) {
            fewest = std::min(fewest.value_or(threads), threads);
        }
    }
    return answers().by_identity[{id, identity}] = fewest;
}

}  // namespace spillway::runtime
