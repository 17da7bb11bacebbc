// What an OpenCL GPU reports is not what sizes a pool.

#include <cstring>
#include <map>

#include <gtest/gtest.h>

#include "runtime/opencl.h"
#include "runtime/shared_memory.h"

namespace spillway::runtime {
namespace {

/** A GPU of 108 units, which gives 16 KB as its cache and 48 KB as its local memory. */
int32_t get_gpu_info(void * /*object*/, uint32_t name, size_t size, void *value, size_t * /*written*/) {
    const std::map<uint32_t, uint64_t> reported = {{0x1091, 1},     {0x1000, 4},       {0x1002, 108},
                                                   {0x1004, 1024},  {0x1005, 1024},    {0x1010, uint64_t{1} << 33},
                                                   {0x101E, 16384}, {0x1023, 48 << 10}};
    std::memcpy(value, &reported.at(name), std::min(size, sizeof(uint64_t)));
    return 0;
}

Limits limits_of_gpu() {
    DeviceQueue device{Api::OpenCL};
    device.symbols[GetCommandQueueInfo] = device.symbols[GetDeviceInfo] = reinterpret_cast<void *>(get_gpu_info);
    return opencl_driver.limits(device).value();
}

TEST(OpenClGpu, HasMoreCacheAndSharedMemoryThanItReports) {
    PoolRequest request;
    request.blocks = 100000;
    request.threads = 256;
    request.slot_bytes = 8 << 10;
    request.index_limit = INT32_MAX;
    EXPECT_EQ(choose_slots(limits_of_gpu(), request), 108 * 8);
    request.shared_bytes = 32 << 10;
    EXPECT_EQ(choose_slots(limits_of_gpu(), request), 108 * 4);
}

TEST(OpenClGpu, KeepsItsLastBytesForWhatCannotSpill) {
    EXPECT_EQ(shared_limit(limits_of_gpu(), 1, 256, 0), (48 << 10) - 64);
    EXPECT_EQ(shared_limit(limits_of_gpu(), 1, 256, 48 << 10), 48 << 10);
    EXPECT_EQ(shared_limit(limits_of_gpu(), 1, 256, 49 << 10), 48 << 10);
}

}  // namespace
}  // namespace spillway::runtime
