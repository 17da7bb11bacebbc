// Slots and shared memory on a device with an H100's limits, from AOT pipelines.

#include <gmock/gmock.h>

#include <HalideRuntimeCuda.h>

#include "runtime/abi.h"
#include "runtime/window.h"
#include "support/gpu_test.h"
#include "window_cuda.h"
#include "window_cuda_budget.h"
#include "window_cuda_shared.h"
#include "window_cuda_unmarked.h"
#include "window_cuda_wide.h"

namespace spillway::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int multiprocessors = 132;
constexpr int resident_blocks = multiprocessors * 32;

class OnH100 : public GpuTest {
protected:
    void SetUp() override {
        const std::string name = device_name();
        if (!on_cuda() || (interpreter() == nullptr && name.find("H100 80GB") == std::string::npos)) {
            GTEST_SKIP() << "these are the figures of an H100 SXM, and of the interpreter";
        }
        GpuTest::SetUp();
        last_error().clear();
    }

    static test::GpuLaunch launched() {
        return gpu_log().launches.back();
    }
};

/** The grid is large, so its kernels are not run. */
class CudaSlots : public OnH100 {
protected:
    void SetUp() override {
        OnH100::SetUp();
        if (!IsSkipped()) {
            window.move_to(halide_cuda_device_interface());
            watch_gpu({true});
        }
    }

    Window window{10000};
};

TEST_F(CudaSlots, AreTheResidentBlocksAndAreAllocatedOnce) {
    ASSERT_EQ(window.run(window_cuda), 0);
    EXPECT_EQ(launched().blocks, resident_blocks);
    EXPECT_EQ(launched().threads, 32);
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda, 1), 0);
    EXPECT_THAT(gpu_log().created, ElementsAre(resident_blocks * 1024, counter_bytes(resident_blocks)));
    EXPECT_EQ(gpu_log().launches.size(), 3U);
}

TEST_F(CudaSlots, AreFewerWhereRegistersLimitTheBlocks) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter can be told how many registers a kernel takes";
    }
    for (const auto &[registers, blocks] : {std::pair(40, 1), {32, 2}}) {
        interpreter()->registers_per_thread = registers;
        EXPECT_EQ(window.run(window_cuda_wide), 0);
        EXPECT_EQ(launched().blocks, multiprocessors * blocks);
    }
}

TEST_F(CudaSlots, ALaunchBoundKeepsTheLargestBlockWithinItsRegisters) {
    if (interpreter() != nullptr) {
        interpreter()->registers_per_thread = 255;
    }
    watch_gpu();
    EXPECT_EQ(Window(64).run(window_cuda_wide), 0) << last_error();
    EXPECT_EQ(launched().threads, 1024);
    if (interpreter() != nullptr) {
        interpreter()->registers_per_thread = Interpreter().registers_per_thread;
    }
}

TEST_F(CudaSlots, AWarmCallLoadsNoModuleAndAsksForNoAttribute) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter counts those";
    }
    const int64_t modules = interpreter()->modules_loaded;
    ASSERT_EQ(window.run(window_cuda_shared, 20000), 0);
    const int64_t attributes = interpreter()->attributes_asked;
    for (const int reach : {20000, 1}) {
        ASSERT_EQ(window.run(window_cuda_shared, reach), 0);
    }
    EXPECT_LE(interpreter()->modules_loaded, modules + 1);
    EXPECT_EQ(interpreter()->attributes_asked, attributes);
}

TEST_F(CudaSlots, ThatAreLargeTradeOccupancyForTheCache) {
    constexpr int slot_bytes = 32 << 10;
    ASSERT_EQ(window.run(window_cuda, slot_bytes / 4 - 32), 0);
    EXPECT_EQ(launched().blocks, multiprocessors * 12);
    EXPECT_LE(gpu_log().created.front(), 50 << 20);
    ASSERT_EQ(window.run(window_cuda, 100000), 0);
    EXPECT_EQ(launched().blocks, resident_blocks / 4);
}

TEST_F(CudaSlots, ALargerPoolReplacesTheCachedOne) {
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda, 2048 / 4 - 32), 0);
    EXPECT_EQ(gpu_log().live_bytes, int64_t{resident_blocks} * 2048 + counter_bytes(resident_blocks));
    EXPECT_EQ(release_pools(), resident_blocks * 2048);
    EXPECT_EQ(gpu_log().live_bytes, 0);
}

TEST_F(CudaSlots, AreCutByTheBudget) {
    ASSERT_EQ(window.run(window_cuda_budget), 0);
    EXPECT_EQ(launched().blocks, 4);
    EXPECT_THAT(gpu_log().created, ElementsAre(4096, counter_bytes(4)));
}

TEST_F(CudaSlots, HaveNoCounterWhereTheBudgetHasNoRoomForIt) {
    ASSERT_EQ(window.run(window_cuda_budget, 1664 / 4 - 32), 0);
    EXPECT_THAT(gpu_log().created, ElementsAre(3 * 1664));
}

TEST_F(CudaSlots, OneOverTheBudgetIsAnError) {
    EXPECT_EQ(window.run(window_cuda_budget, 2048 - 32), halide_error_code_buffer_allocation_too_large);
    EXPECT_THAT(last_error(),
                AllOf(HasSubstr("squares"), HasSubstr("8192 bytes"), HasSubstr("max_pool_bytes is 5000")));
    EXPECT_THAT(gpu_log().launches, IsEmpty());
    EXPECT_THAT(gpu_log().created, IsEmpty());
}

TEST_F(CudaSlots, AreHalvedUntilAnAllocationSucceeds) {
    watch_gpu({true, 100 << 10});
    ASSERT_EQ(window.run(window_cuda), 0);
    ASSERT_EQ(window.run(window_cuda), 0);
    EXPECT_EQ(launched().blocks, 66);
    EXPECT_THAT(gpu_log().created, ElementsAre(66 * 1024, counter_bytes(66)));
    EXPECT_EQ(last_error(), "");
}

TEST_F(CudaSlots, NoMemoryAtAllIsAnError) {
    watch_gpu({true, 0});
    EXPECT_EQ(window.run(window_cuda), halide_error_code_device_malloc_failed);
    EXPECT_THAT(last_error(), AllOf(HasSubstr("squares"), HasSubstr("1024 bytes")));
}

TEST_F(CudaSlots, AllFitInTheWorkspaceThatAQueryGives) {
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(window_cuda); }), 0);
    EXPECT_EQ(workspace.device_bytes, resident_blocks * 1024 + 127);
    EXPECT_EQ(workspace.host_bytes, 0);
    EXPECT_THAT(gpu_log().launches, IsEmpty());

    workspace.device = 0x7001;
    ASSERT_EQ(with_workspace(workspace, [&] { return window.run(window_cuda); }), 0);
    EXPECT_EQ(launched().blocks, resident_blocks);
    EXPECT_THAT(gpu_log().created, IsEmpty());
}

class SharedTiers : public OnH100 {
protected:
    static constexpr int many_blocks = multiprocessors + 1;

    /** Runs a stage of so many kilobytes, checks its values, and returns its shared memory and its pool. */
    static std::pair<int64_t, int64_t> kilobytes_taken(Window::Pipeline pipeline, int blocks, int kilobytes) {
        Window window(blocks);
        EXPECT_EQ(window.run(pipeline, kilobytes * 256 - 32), 0) << last_error();
        EXPECT_TRUE(window.is_right());
        return {launched().shared_bytes / 1024, release_pools() / 1024};
    }

    static auto in_shared(int64_t kilobytes) {
        return testing::Pair(kilobytes, 0);
    }

    static auto in_pool(int64_t kilobytes) {
        return testing::Pair(0, kilobytes);
    }
};

TEST_F(SharedTiers, OneBinaryUsesAllThree) {
    EXPECT_THAT(kilobytes_taken(window_cuda_unmarked, many_blocks, 48), in_shared(48));
    EXPECT_THAT(kilobytes_taken(window_cuda_unmarked, many_blocks, 100), in_shared(100));
    EXPECT_THAT(kilobytes_taken(window_cuda_unmarked, 3, 300), in_pool(int64_t{3} * 300));
}

TEST_F(SharedTiers, TheLargeOneLeavesRoomForASecondBlockIfThereIsOne) {
    const auto is_shared = [](int blocks, int kilobytes) {
        Window window(blocks);
        watch_gpu({true});
        EXPECT_EQ(window.run(window_cuda_unmarked, kilobytes * 256 - 32), 0);
        return launched().shared_bytes > 0 && release_pools() == 0;
    };
    EXPECT_TRUE(is_shared(many_blocks, 113));
    EXPECT_FALSE(is_shared(many_blocks, 114));
    release_pools();
    EXPECT_TRUE(is_shared(multiprocessors, 227));
    EXPECT_FALSE(is_shared(multiprocessors, 228));
}

TEST_F(SharedTiers, GpuSharedRunsUpToTheDevicesLimit) {
    EXPECT_THAT(kilobytes_taken(window_cuda_shared, many_blocks, 227), in_shared(227));
    EXPECT_EQ(Window(1).run(window_cuda_shared, 228 * 256 - 32), halide_error_code_buffer_allocation_too_large);
    EXPECT_THAT(last_error(), AllOf(HasSubstr("squares"), HasSubstr("the limit is 232448")));
}

TEST_F(SharedTiers, ALaunchThatFailsIsAnError) {
    watch_gpu({false, INT64_MAX, true});
    EXPECT_EQ(Window(1).run(window_cuda_shared, 20000), halide_error_code_gpu_device_error);
    EXPECT_THAT(last_error(), AllOf(HasSubstr("output.s0"), HasSubstr("error 719, CUDA_ERROR_LAUNCH_FAILED")));
}

TEST_F(SharedTiers, PoolsAndKernelsDoNotOutliveTheirContextEvenIfItHasNoId) {
    const auto *symbol =
        std::find(runtime::cuda_symbols.begin(), runtime::cuda_symbols.end(), std::string("cuCtxGetId"));
    for (const bool has_id : {true, false, false, true, true}) {
        spillway_cuda_set_symbol(static_cast<int>(symbol - runtime::cuda_symbols.begin()),
                                 has_id ? dlsym(RTLD_DEFAULT, *symbol) : nullptr);
        {
            Window window(3);
            for (const Window::Pipeline pipeline : {window_cuda_shared, window_cuda}) {
                ASSERT_EQ(window.run(pipeline, 20000), 0);
                EXPECT_TRUE(window.is_right());
            }
        }
        halide_device_release(nullptr, halide_cuda_device_interface());
    }
}

}  // namespace
}  // namespace spillway::test
