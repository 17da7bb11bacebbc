// The runtime under an AOT pipeline on a GPU, counted at the API. This program has no libHalide.

#include <gmock/gmock.h>

#include <HalideRuntimeCuda.h>
#include <HalideRuntimeOpenCL.h>

#include "runtime/window.h"
#include "support/gpu_test.h"
#include "window_cuda_c.h"
#include "window_cuda_slots.h"
#include "window_opencl.h"
#include "window_opencl_c.h"

namespace spillway::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class GpuAot : public GpuTest {
protected:
    void SetUp() override {
        GpuTest::SetUp();
        if (!IsSkipped() && !HasFailure()) {
            last_error().clear();
            window.move_to(device);
            watch_gpu();
        }
    }

    const Window::Pipeline pipeline = on_cuda() ? window_cuda_slots : window_opencl;
    const halide_device_interface_t *device =
        on_cuda() ? halide_cuda_device_interface() : halide_opencl_device_interface();
    Window window{21};
};

TEST_F(GpuAot, TheCBackEndsOutputRuns) {
    Window wide(128);
    for (const int reach : {kilobyte_reach, 20000, 80000}) {
        ASSERT_EQ(wide.run(on_cuda() ? window_cuda_c : window_opencl_c, reach), 0);
        EXPECT_TRUE(wide.is_right());
    }
}

TEST_F(GpuAot, ASecondCallAllocatesNothing) {
    ASSERT_EQ(window.run(pipeline), 0);
    ASSERT_EQ(window.run(pipeline), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_THAT(gpu_log().created, ElementsAre(8 * 1024, counter_bytes(8)));
    release_pools();
    EXPECT_EQ(gpu_log().live_bytes, 0);
}

TEST_F(GpuAot, AFailedAllocationIsRetriedWithFewerSlots) {
    watch_gpu({false, 3000});
    ASSERT_EQ(window.run(pipeline), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_THAT(gpu_log().created, ElementsAre(2 * 1024, counter_bytes(2)));
}

TEST_F(GpuAot, AFailedLaunchLeaksNoPool) {
    watch_gpu({false, INT64_MAX, true});
    EXPECT_NE(window.run(pipeline), 0);
    EXPECT_EQ(release_pools(), 8 * 1024);
    EXPECT_EQ(gpu_log().live_bytes, 0);
}

TEST_F(GpuAot, TheCallersWorkspaceReplacesThePool) {
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(pipeline); }), 0);
    EXPECT_THAT(gpu_log().launches, IsEmpty());
    // A CUDA address can be anywhere in an allocation.
    const int offset = on_cuda() ? 1 : 0;
    Halide::Runtime::Buffer<uint8_t> memory(static_cast<int>(workspace.device_bytes) + offset);
    ASSERT_EQ(memory.device_malloc(device), 0);
    workspace.device =
        on_cuda() ? halide_cuda_get_device_ptr(nullptr, memory) + offset : halide_opencl_get_cl_mem(nullptr, memory);
    EXPECT_EQ(workspace.device_bytes, 8 * 1024 + (on_cuda() ? 127 : 0));
    watch_gpu();
    ASSERT_EQ(with_workspace(workspace, [&] { return window.run(pipeline); }), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_EQ(gpu_log().launches.back().blocks, 8);
    EXPECT_THAT(gpu_log().created, IsEmpty());
}

TEST_F(GpuAot, ConcurrentCallers) {
    on_threads(3, [&](int index) {
        Window own(9 + index);
        for (int call = 0; call < 5; call++) {
            EXPECT_EQ(own.run(pipeline, 50 * index + call), 0);
            EXPECT_TRUE(own.is_right());
        }
    });
}

TEST_F(GpuAot, ConcurrentCallersTakeAtMostAPoolEach) {
    std::vector<Window> windows;
    for (int i = 0; i < 4; i++) {
        ASSERT_EQ(windows.emplace_back(9).run(pipeline), 0);
    }
    watch_gpu();
    on_threads(4, [&](int index) {
        for (int call = 0; call < 50; call++) {
            EXPECT_EQ(windows[static_cast<size_t>(index)].run(pipeline), 0);
        }
    });
    EXPECT_THAT(gpu_log().created, testing::Each(testing::AnyOf(8 * 1024, counter_bytes(8))));
    EXPECT_THAT(gpu_log().created, testing::Contains(8 * 1024).Times(testing::Le(3)));
    EXPECT_THAT(gpu_log().created, testing::Contains(counter_bytes(8)).Times(testing::Le(3)));
    for (Window &each : windows) {
        EXPECT_TRUE(each.is_right());
    }
}

}  // namespace
}  // namespace spillway::test
