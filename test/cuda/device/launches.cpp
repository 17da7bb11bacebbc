// The driver's entry points for the device, its modules and their launches, with an H100's limits.

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "cuda/device/driver.h"

namespace spillway::test::ptx {
namespace {

constexpr int max_threads = 1024;
constexpr Extents max_block = {1024, 1024, 64};
constexpr Extents max_grid = {INT32_MAX, 65535, 65535};
constexpr int ordinary_shared = 48 << 10;
constexpr int most_registers = 255;
constexpr uint64_t max_local_bytes = 512 << 10;

/** As an H100 has, or as the smaller GPUs of its time do. */
const int shared_per_unit = std::getenv("SPILLWAY_SMALL_SHARED") != nullptr ? 100 << 10 : 228 << 10;
const int opt_in_shared = shared_per_unit - reserved_shared;
constexpr int registers_per_unit = 64 << 10;
constexpr int threads_per_unit = 2048;
constexpr int blocks_per_unit = 32;

/** By their numbers in CUdevice_attribute. */
constexpr int compute_capability_major = 75;
const std::array<std::pair<int, int>, 20> attributes = {{{1, max_threads},
                                                         {2, max_block[0]},
                                                         {3, max_block[1]},
                                                         {4, max_block[2]},
                                                         {5, max_grid[0]},
                                                         {6, max_grid[1]},
                                                         {7, max_grid[2]},
                                                         {8, ordinary_shared},
                                                         {9, 64 << 10},  // constant memory
                                                         {10, warp_size},
                                                         {12, registers_per_unit},
                                                         {16, 132},       // multiprocessors
                                                         {38, 50 << 20},  // L2
                                                         {39, threads_per_unit},
                                                         {76, 0},  // the compute capability's minor number
                                                         {81, shared_per_unit},
                                                         {82, registers_per_unit},
                                                         {97, opt_in_shared},
                                                         {106, blocks_per_unit},
                                                         {111, reserved_shared}}};

int64_t round_up(int64_t value, int64_t step) {
    return (value + step - 1) / step * step;
}

/** Registers go to a thread eight at a time, from the quarter of the file that its warp's scheduler has. */
int64_t resident_blocks(const Function &function, int64_t threads, int64_t shared_bytes) {
    const int64_t warps = round_up(threads, warp_size) / warp_size;
    const int64_t registers = round_up(std::min(driver().control.registers_per_thread, function.register_cap), 8);
    const int64_t warps_that_fit = registers_per_unit / 4 / (registers * warp_size) * 4;
    return shared_bytes > function.max_shared_bytes
               ? 0
               : std::min({int64_t{blocks_per_unit}, threads_per_unit / warp_size / warps, warps_that_fit / warps,
                           shared_per_unit / round_up(shared_bytes + reserved_shared, 128)});
}

/** The most that each thread of such a block can have. */
int registers_within(int64_t threads) {
    return static_cast<int>(
        std::min<int64_t>(registers_per_unit / round_up(threads, int64_t{4} * warp_size) / 8 * 8, most_registers));
}

void check_limits(const Function &function, const Launch &launch) {
    const auto require = [&](bool holds, const std::string &what) {
        if (!holds) {
            throw Fault("kernel " + function.kernel->name + " is past a limit: " + what);
        }
    };
    for (size_t d = 0; d < 3; d++) {
        const std::string along = std::string(" along ") + "xyz"[d];
        require(launch.grid.at(d) - 1 < max_grid.at(d), std::to_string(launch.grid.at(d)) + " blocks" + along);
        require(launch.block.at(d) - 1 < max_block.at(d), std::to_string(launch.block.at(d)) + " threads" + along);
    }
    const auto threads = static_cast<int64_t>(count_of(launch.block));
    require(threads <= max_threads, std::to_string(threads) + " threads");
    require(function.kernel->max_threads == 0 || threads <= function.kernel->max_threads,
            std::to_string(threads) + " threads, which is over its launch bound");
    require(resident_blocks(function, threads, 0) > 0, "the registers of " + std::to_string(threads) + " threads");
    require(static_cast<int64_t>(launch.shared_bytes) <= function.max_shared_bytes,
            std::to_string(launch.shared_bytes) + " bytes of shared memory");
    require(function.kernel->local_bytes <= max_local_bytes, "its local memory");
}

Function &function_of(void *handle) {
    Function &function = driver().functions.at(handle);
    return function.context == &current_context()
               ? function
               : throw Fault("kernel " + function.kernel->name + " belongs to another context");
}

void run(const Launch &launch, int64_t resident, Touched &touched) {
    LaunchCounts &counts = driver().control.launches.emplace_back(execute(launch, driver().memory, touched));
    counts.resident_blocks = resident;
    if (std::getenv("SPILLWAY_CUDA_COUNTS") != nullptr) {
        std::fprintf(stderr,
                     "cuda: %s blocks=%" PRId64 " threads=%" PRId64 " shared_bytes=%" PRId64 " instructions=%" PRId64
                     " sectors_loaded=%" PRId64 " sectors_stored=%" PRId64 " shared_turns=%" PRId64
                     " bank_conflicts=%" PRId64 "\n",
                     counts.kernel.c_str(), counts.blocks, counts.threads, counts.shared_bytes, counts.instructions,
                     counts.sectors_loaded, counts.sectors_stored, counts.shared_turns, counts.bank_conflicts);
    }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned /*flags*/) {
    return 0;
}

int cuProfilerStop() {
    return 0;
}

int cuCtxGetApiVersion(void * /*context*/, unsigned *version) {
    *version = 3020;
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = 0;
    return ordinal == 0 ? 0 : cu::invalid_value;
}

int cuDeviceGetName(char *name, int length, int /*device*/) {
    std::snprintf(name, static_cast<size_t>(length), "the PTX interpreter");
    return 0;
}

int cuGetErrorName(int error, const char **name) {
    *name = error == cu::launch_failed ? "CUDA_ERROR_LAUNCH_FAILED" : nullptr;
    return *name != nullptr ? 0 : cu::invalid_value;
}

int cuDeviceTotalMem_v2(size_t *bytes, int /*device*/) {
    *bytes = size_t{80} << 30;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int /*device*/) {
    return enter(__func__, [&] {
        driver().control.attributes_asked++;
        if (attribute == compute_capability_major) {
            *value = driver().control.compute_capability;
            return 0;
        }
        const auto *found = std::find_if(attributes.begin(), attributes.end(),
                                         [&](const auto &known) { return known.first == attribute; });
        *value =
            found != attributes.end() ? found->second : throw Fault("the interpreter does not know this attribute");
        return 0;
    });
}

int cuModuleLoadDataEx(void **module, const void *source, unsigned count, const int *options, void *const *values) {
    return enter(__func__, [&] {
        const bool has_cap = count == 1 && options[0] == 0;
        if (count > 0 && !has_cap) {
            throw Fault("the interpreter knows only CU_JIT_MAX_REGISTERS");
        }
        const auto cap = has_cap ? static_cast<int>(reinterpret_cast<uintptr_t>(values[0])) : 0;
        const auto parsed = std::make_shared<const Module>(parse(static_cast<const char *>(source)));
        LoadedModule loaded{&current_context(), {}};
        for (const Kernel &kernel : parsed->kernels) {
            const int registers = kernel.max_threads > 0     ? registers_within(kernel.max_threads)
                                  : kernel.max_registers > 0 ? kernel.max_registers
                                  : cap > 0                  ? cap
                                                             : most_registers;
            loaded.functions[kernel.name] =
                driver().functions.add({parsed, &kernel, loaded.context, registers, ordinary_shared});
        }
        driver().control.modules_loaded++;
        *module = driver().modules.add(loaded);
        return 0;
    });
}

int cuModuleLoadData(void **module, const void *source) {
    return cuModuleLoadDataEx(module, source, 0, nullptr, nullptr);
}

int cuModuleUnload(void *module) {
    // Halide passes null for a module that it has already unloaded.
    return module == nullptr ? cu::invalid_value : enter(__func__, [&] {
        for (const auto &[name, function] : driver().modules.at(module).functions) {
            driver().functions.remove(function);
        }
        driver().modules.remove(module);
        return 0;
    });
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
    return enter(__func__, [&] {
        const std::map<std::string, Function *> &functions = driver().modules.at(module).functions;
        *function = functions.count(name) != 0 ? &function_of(functions.at(name)) : nullptr;
        return *function != nullptr ? 0 : cu::not_found;
    });
}

int cuFuncSetAttribute(void *function, int attribute, int value) {
    return enter(__func__, [&] {
        if (attribute != cu::max_dynamic_shared_bytes || value < 0 || value > opt_in_shared) {
            throw Fault("the attribute is unknown, or past a limit");
        }
        function_of(function).max_shared_bytes = value;
        return 0;
    });
}

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, void *function, int threads, size_t shared_bytes) {
    return enter(__func__, [&] {
        if (threads <= 0) {
            return cu::invalid_value;
        }
        *blocks = static_cast<int>(resident_blocks(function_of(function), threads, static_cast<int64_t>(shared_bytes)));
        return 0;
    });
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments,
                   void ** /*extra*/) {
    return enter(__func__, [&] {
        const Function &found = function_of(function);
        Launch launch{found.module, found.kernel, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes,
                      {},           found.context};
        check_limits(found, launch);
        for (const Kernel::Parameter &parameter : found.kernel->parameters) {
            const void *argument = arguments[launch.arguments.size()];
            std::memcpy(&launch.arguments.emplace_back(), argument, parameter.bytes);
        }
        driver().control.launch_streams.push_back(stream);
        const int64_t resident = resident_blocks(found, static_cast<int64_t>(count_of(launch.block)), shared_bytes);
        enqueue(stream, {"kernel " + found.kernel->name, [=](Touched &touched) { run(launch, resident, touched); }});
        return 0;
    });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace spillway::test::ptx
