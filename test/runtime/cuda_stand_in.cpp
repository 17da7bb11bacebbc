#include "runtime/cuda_stand_in.h"

#include <chrono>
#include <string>
#include <thread>

namespace spillway::test {
namespace {

constexpr int invalid_value = 1;
constexpr int out_of_memory = 2;
constexpr int launch_failed = 719;

int succeed() {
    return 0;
}

int give_one(int *value) {
    *value = 1;
    return 0;
}

int give_zero(int *value) {
    *value = 0;
    return 0;
}

int give_handle(void **handle) {
    *handle = &cuda_driver();
    return 0;
}

int get_api_version(void * /*context*/, unsigned *version) {
    *version = 3020;
    return 0;
}

int get_attribute(int *value, int attribute, int /*device*/) {
    const std::map<int, int> h100 = {{1, 1024},
                                     {2, 1024},
                                     {3, 1024},
                                     {4, 64},
                                     {12, 64 << 10},
                                     {8, 48 << 10},
                                     {16, CudaStandIn::multiprocessors},
                                     {38, CudaStandIn::l2_bytes},
                                     {39, 2048},
                                     {81, 228 << 10}};
    *value = h100.count(attribute) != 0 ? h100.at(attribute) : 1;
    return 0;
}

/** Like the real driver, it hands out the addresses of freed memory again. */
int allocate(uint64_t *address, size_t size) {
    static uint64_t next_id = 1;
    CudaStandIn &driver = cuda_driver();
    const std::lock_guard lock(driver.mutex);
    const auto bytes = static_cast<int64_t>(size);
    if (bytes > driver.largest_allocation) {
        return out_of_memory;
    }
    constexpr uint64_t spacing = uint64_t{1} << 40U;
    for (*address = spacing; driver.live.count(*address) != 0;) {
        *address += spacing;
    }
    driver.live[*address] = {bytes, next_id++};
    driver.allocated.push_back(bytes);
    return 0;
}

int release(uint64_t address) {
    const std::lock_guard lock(cuda_driver().mutex);
    cuda_driver().bad_frees += cuda_driver().live.erase(address) == 0 ? 1 : 0;
    return 0;
}

int destroy_context(void * /*context*/) {
    const std::lock_guard lock(cuda_driver().mutex);
    cuda_driver().live.clear();
    return 0;
}

int get_pointer_attribute(uint64_t *value, int /*attribute*/, uint64_t address) {
    const std::lock_guard lock(cuda_driver().mutex);
    const auto found = cuda_driver().live.find(address);
    if (found == cuda_driver().live.end()) {
        return invalid_value;
    }
    *value = found->second.id;
    return 0;
}

int launch(void * /*function*/, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
           unsigned block_z, unsigned /*shared*/, void * /*stream*/, void **arguments, void ** /*extra*/) {
    constexpr int buffer_arguments = 3;  // Halide passes them first: the input, the output and the pool
    CudaStandIn::Launch record{int64_t{grid_x} * grid_y * grid_z, int64_t{block_x} * block_y * block_z, {}};
    for (int i = 0; i < buffer_arguments; i++) {
        record.buffers.insert(*static_cast<uint64_t *>(arguments[i]));
    }
    CudaStandIn &driver = cuda_driver();
    std::unique_lock lock(driver.mutex);
    driver.launches.push_back(record);
    for (const uint64_t buffer : record.buffers) {
        driver.overlapping_launches += driver.being_launched.insert(buffer).second ? 0 : 1;
    }
    lock.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));  // lets other callers in
    lock.lock();
    for (const uint64_t buffer : record.buffers) {
        driver.being_launched.erase(buffer);
    }
    return driver.launches_fail ? launch_failed : 0;
}

template<typename Function>
void *address_of(Function *function) {
    return reinterpret_cast<void *>(function);
}

}  // namespace

CudaStandIn &cuda_driver() {
    static auto *driver = new CudaStandIn;  // Halide calls the driver during exit
    return *driver;
}

}  // namespace spillway::test

/** Replaces the weak definition in Halide's runtime. */
extern "C" void *halide_cuda_get_symbol(void * /*user_context*/, const char *name) {
    using namespace spillway::test;
    const std::map<std::string, void *> functions = {
        {"cuDeviceGetCount", address_of(give_one)},
        {"cuDeviceGet", address_of(give_zero)},
        {"cuCtxGetDevice", address_of(give_zero)},
        {"cuCtxCreate_v2", address_of(give_handle)},
        {"cuCtxPopCurrent_v2", address_of(give_handle)},
        {"cuModuleLoadDataEx", address_of(give_handle)},
        {"cuModuleGetFunction", address_of(give_handle)},
        {"cuCtxGetApiVersion", address_of(get_api_version)},
        {"cuDeviceGetAttribute", address_of(get_attribute)},
        {"cuCtxDestroy_v2", address_of(destroy_context)},
        {"cuMemAlloc_v2", address_of(allocate)},
        {"cuMemFree_v2", address_of(release)},
        {"cuPointerGetAttribute", address_of(get_pointer_attribute)},
        {"cuLaunchKernel", address_of(launch)},
    };
    const auto found = functions.find(name);
    return found != functions.end() ? found->second : address_of(succeed);
}
