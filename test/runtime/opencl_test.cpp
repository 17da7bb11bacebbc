// The runtime under an AOT pipeline on OpenCL, counted at the API. This program has no libHalide.

#include <gmock/gmock.h>

#include <HalideRuntimeOpenCL.h>

#include "runtime/window.h"
#include "support/opencl_test.h"
#include "window_opencl.h"
#include "window_opencl_c.h"

namespace spillway::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class OpenClAot : public OpenClTest {
protected:
    void SetUp() override {
        OpenClTest::SetUp();
        if (!IsSkipped() && !HasFailure()) {
            last_error().clear();
            ASSERT_EQ(window.input.copy_to_device(halide_opencl_device_interface()), 0);
            ASSERT_EQ(window.output.copy_to_device(halide_opencl_device_interface()), 0);
            watch_opencl();
        }
    }

    Window window{21};
};

TEST_F(OpenClAot, TheCBackEndsOutputRuns) {
    Window wide(128);
    ASSERT_EQ(wide.run(window_opencl_c), 0);
    EXPECT_TRUE(wide.is_right());
}

TEST_F(OpenClAot, ASecondCallAllocatesNothing) {
    ASSERT_EQ(window.run(window_opencl), 0);
    ASSERT_EQ(window.run(window_opencl), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_THAT(opencl_log().created, ElementsAre(8 * 1024));
    release_pools();
    EXPECT_EQ(opencl_log().live_bytes, 0);
}

TEST_F(OpenClAot, AFailedAllocationIsRetriedWithFewerSlots) {
    watch_opencl({false, 3000});
    ASSERT_EQ(window.run(window_opencl), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_THAT(opencl_log().created, ElementsAre(2 * 1024));
}

TEST_F(OpenClAot, AFailedLaunchLeaksNoPool) {
    watch_opencl({false, INT64_MAX, true});
    EXPECT_NE(window.run(window_opencl), 0);
    EXPECT_EQ(release_pools(), 8 * 1024);
    EXPECT_EQ(opencl_log().live_bytes, 0);
}

TEST_F(OpenClAot, TheCallersWorkspaceReplacesThePool) {
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(window_opencl); }), 0);
    EXPECT_THAT(opencl_log().launches, IsEmpty());
    Halide::Runtime::Buffer<uint8_t> memory(static_cast<int>(workspace.device_bytes));
    ASSERT_EQ(memory.device_malloc(halide_opencl_device_interface()), 0);
    workspace.device = halide_opencl_get_cl_mem(nullptr, memory);
    ASSERT_EQ(with_workspace(workspace, [&] { return window.run(window_opencl); }), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_THAT(opencl_log().created, ElementsAre(8 * 1024));
}

TEST_F(OpenClAot, ConcurrentCallers) {
    on_threads(3, [](int index) {
        Window own(9 + index);
        for (int call = 0; call < 5; call++) {
            EXPECT_EQ(own.run(window_opencl, 50 * index + call), 0);
            EXPECT_TRUE(own.is_right());
        }
    });
}

}  // namespace
}  // namespace spillway::test
