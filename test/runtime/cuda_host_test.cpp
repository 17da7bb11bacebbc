// The host side of a CUDA pipeline, against a stand-in for the driver.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <HalideRuntimeCuda.h>

#include <spillway/runtime.h>

#include "runtime/cuda_stand_in.h"
#include "runtime/window.h"
#include "window_cuda.h"
#include "window_cuda_budget.h"
#include "window_cuda_wide.h"

namespace spillway::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int resident_blocks = CudaStandIn::multiprocessors * 32;

class CudaHost : public testing::Test {
protected:
    void SetUp() override {
        last_error().clear();
        driver.largest_allocation = INT64_MAX;
        driver.launches_fail = false;
        release_pools();
        ASSERT_EQ(window.input.copy_to_device(halide_cuda_device_interface()), 0);
        ASSERT_EQ(window.output.copy_to_device(halide_cuda_device_interface()), 0);
        driver.allocated.clear();
        driver.launches.clear();
    }

    void TearDown() override {
        EXPECT_EQ(driver.bad_frees, 0);
    }

    CudaStandIn &driver = cuda_driver();
    Window window{10000};
};

TEST_F(CudaHost, LaunchesTheResidentBlocksAndAllocatesOnce) {
    ASSERT_EQ(window.run(window_cuda), 0);
    EXPECT_EQ(driver.launches.back().blocks, resident_blocks);
    EXPECT_EQ(driver.launches.back().threads, 32);
    EXPECT_THAT(driver.allocated, ElementsAre(resident_blocks * 1024));
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda, 1), 0);
    EXPECT_EQ(driver.allocated.size(), 1U);
    EXPECT_EQ(driver.launches.size(), 3U);
}

TEST_F(CudaHost, ABlockHasTheThreadsThatItsRegistersAllow) {
    for (const auto &[registers, threads] : {std::pair("64", 1024), {"65", 896}, {"128", 512}, {"255", 256}}) {
        setenv("HL_CUDA_JIT_MAX_REGISTERS", registers, 1);
        EXPECT_EQ(window.run(window_cuda_wide), 0);
        EXPECT_EQ(driver.launches.back().threads, threads);
    }
    unsetenv("HL_CUDA_JIT_MAX_REGISTERS");
}

TEST_F(CudaHost, LargeSlotsTradeOccupancyForTheCache) {
    constexpr int slot_bytes = 32 << 10;
    ASSERT_EQ(window.run(window_cuda, slot_bytes / 4 - 32), 0);
    EXPECT_EQ(driver.launches.back().blocks, CudaStandIn::multiprocessors * 12);
    EXPECT_LE(driver.allocated.back(), CudaStandIn::l2_bytes);
    ASSERT_EQ(window.run(window_cuda, 100000), 0);
    EXPECT_EQ(driver.launches.back().blocks, resident_blocks / 4);
}

TEST_F(CudaHost, ALargerPoolReplacesTheCachedOne) {
    const size_t operands = driver.live.size();
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda, 2048 / 4 - 32), 0);
    EXPECT_EQ(driver.live.size(), operands + 1);
    EXPECT_EQ(release_pools(), resident_blocks * 2048);
    EXPECT_EQ(driver.live.size(), operands);
}

TEST_F(CudaHost, TheBudgetCutsTheSlots) {
    ASSERT_EQ(window.run(window_cuda_budget), 0);
    EXPECT_EQ(driver.launches.back().blocks, 4);
    EXPECT_THAT(driver.allocated, ElementsAre(4096));
}

TEST_F(CudaHost, ASlotOverTheBudgetIsAnError) {
    EXPECT_EQ(window.run(window_cuda_budget, 2048 - 32), halide_error_code_buffer_allocation_too_large);
    EXPECT_THAT(last_error(),
                AllOf(HasSubstr("squares"), HasSubstr("8192 bytes"), HasSubstr("max_pool_bytes is 5000")));
    EXPECT_THAT(driver.launches, IsEmpty());
    EXPECT_THAT(driver.allocated, IsEmpty());
}

TEST_F(CudaHost, AFailedAllocationIsRetriedWithFewerSlots) {
    driver.largest_allocation = 100 << 10;
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda), 0);
    EXPECT_EQ(driver.launches.back().blocks, 66);
    EXPECT_THAT(driver.allocated, ElementsAre(66 * 1024));
    EXPECT_EQ(last_error(), "");
}

TEST_F(CudaHost, NoMemoryAtAllIsAnError) {
    driver.largest_allocation = 0;
    EXPECT_EQ(window.run(window_cuda), halide_error_code_device_malloc_failed);
    EXPECT_THAT(last_error(), AllOf(HasSubstr("squares"), HasSubstr("1024 bytes")));
}

TEST_F(CudaHost, AFailedLaunchGivesThePoolBack) {
    driver.launches_fail = true;
    EXPECT_NE(window.run(window_cuda), 0);
    EXPECT_EQ(release_pools(), resident_blocks * 1024);
}

TEST_F(CudaHost, APoolDoesNotOutliveItsContext) {
    ASSERT_EQ(window.run(window_cuda), 0);
    window = Window(10000);
    halide_device_release(nullptr, halide_cuda_device_interface());
    Window other(10000);
    ASSERT_EQ(other.run(window_cuda_budget), 0);
    ASSERT_EQ(window.run(window_cuda), 0);
    for (const CudaStandIn::Launch &launch : driver.launches) {
        EXPECT_EQ(launch.buffers.size(), 3U) << "the pool has the address of an operand";
    }
    EXPECT_EQ(driver.allocated.back(), resident_blocks * 1024);
}

TEST_F(CudaHost, TheCallersWorkspaceReplacesThePool) {
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(window_cuda); }), 0);
    EXPECT_EQ(workspace.device_bytes, resident_blocks * 1024);
    EXPECT_EQ(workspace.host_bytes, 0);
    EXPECT_THAT(driver.launches, IsEmpty());

    workspace.device = 0x7000;
    ASSERT_EQ(with_workspace(workspace, [&] { return window.run(window_cuda); }), 0);
    EXPECT_EQ(driver.launches.back().blocks, resident_blocks);
    EXPECT_THAT(driver.launches.back().buffers, testing::Contains(0x7000));
    EXPECT_THAT(driver.allocated, IsEmpty());
}

TEST_F(CudaHost, ConcurrentCallersNeverShareAPool) {
    std::vector<Window> windows;
    for (int i = 0; i < 4; i++) {
        ASSERT_EQ(windows.emplace_back(50).run(window_cuda), 0);
    }
    driver.allocated.clear();
    on_threads(4, [&](int index) {
        for (int call = 0; call < 50; call++) {
            EXPECT_EQ(windows[static_cast<size_t>(index)].run(window_cuda), 0);
        }
    });
    EXPECT_EQ(driver.overlapping_launches, 0);
    EXPECT_THAT(driver.allocated.size(), AllOf(testing::Ge(1U), testing::Le(3U)));
}

}  // namespace
}  // namespace spillway::test
