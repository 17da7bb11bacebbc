// The runtime under a pipeline's CPU parallel loop.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <spillway/runtime.h>

#include "runtime/abi.h"
#include "runtime/window.h"
#include "window_c.h"
#include "window_cpu.h"
#include "window_cpu_budget.h"

namespace spillway::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/** A thread for each task, so that ThreadSanitizer sees how they synchronize. */
int run_on_threads(void *user_context, halide_task_t task, int first, int count, uint8_t *closure) {
    on_threads(count, [&](int index) { EXPECT_EQ(task(user_context, first + index, closure), 0); });
    return 0;
}

class Host : public testing::Test {
protected:
    void SetUp() override {
        halide_set_custom_do_par_for(run_on_threads);
        halide_set_num_threads(3);
        last_error().clear();
        release_pools();
    }

    Window window{50};
};

TEST(Abi, RefusesAPipelineThatWasCompiledForAnotherVersion) {
    alignas(std::max_align_t) std::array<char, runtime::opaque_bytes> call{};
    for (const int version : {runtime::abi_version - 1, runtime::abi_version, runtime::abi_version + 1}) {
        EXPECT_EQ(spillway_call_begin_at(call.data(), version) == 0, version == runtime::abi_version);
        spillway_call_end(nullptr, call.data());
    }
    EXPECT_THAT(spillway_error_message(),
                HasSubstr("compiled for version " + std::to_string(runtime::abi_version + 1)));
}

TEST_F(Host, ASlotForEachThreadIsCached) {
    for (int call = 0; call < 3; call++) {
        ASSERT_EQ(window.run(window_cpu), 0);
        EXPECT_TRUE(window.is_right());
    }
    EXPECT_EQ(release_pools(), 3 * 1024);
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Host, PoolsComeFromTheUsersAllocatorAndGoBackToIt) {
    std::vector<size_t> sizes;
    int live = 0;
    const auto allocate = [&](size_t bytes) -> void * {
        sizes.push_back(bytes);
        live++;
        char *memory = new char[bytes + 1];
        return memory + 1;  // misaligned
    };
    const auto release = [&](void *memory) {
        live--;
        delete[](static_cast<char *>(memory) - 1);
    };
    ASSERT_EQ(window.run(window_cpu), 0);
    EXPECT_FALSE(set_host_allocator({allocate, nullptr}));
    ASSERT_TRUE(set_host_allocator({allocate, release}));
    for (int call = 0; call < 2; call++) {
        EXPECT_EQ(window.run(window_cpu), 0);
        EXPECT_TRUE(window.is_right());
    }
    EXPECT_THAT(sizes, testing::ElementsAre(3 * 1024 + 127));
    EXPECT_EQ(live, 1);

    EXPECT_TRUE(set_host_allocator({[](size_t) { return nullptr; }, [](void *) {}}));
    EXPECT_EQ(live, 0);
    EXPECT_EQ(window.run(window_cpu), halide_error_code_out_of_memory);
    EXPECT_TRUE(set_host_allocator({}));
    EXPECT_EQ(window.run(window_cpu), 0);
}

TEST_F(Host, TheBudgetCutsTheSlots) {
    ASSERT_EQ(window.run(window_cpu_budget, 2048 / 4 - 32), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_EQ(release_pools(), 2 * 2048);
    EXPECT_EQ(window.run(window_cpu_budget, 2048 - 32), halide_error_code_buffer_allocation_too_large);
    EXPECT_THAT(last_error(), AllOf(HasSubstr("squares"), HasSubstr("8192 bytes"), HasSubstr("5000")));
}

TEST_F(Host, ThroughHalidesCBackEnd) {
    ASSERT_EQ(window.run(window_c), 0);
    EXPECT_TRUE(window.is_right());
    EXPECT_EQ(release_pools(), 3 * 1024);
    EXPECT_EQ(window.run(window_c, 2048), halide_error_code_buffer_allocation_too_large);
}

TEST_F(Host, AQueryComputesAndAllocatesNothing) {
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(window_cpu); }), 0);
    EXPECT_EQ(workspace.host_bytes, 3 * 1024 + 127);
    EXPECT_TRUE(window.output.all_equal(-1));
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Host, AWorkspaceOfAnyAlignmentAndOfAtLeastOneSlot) {
    for (const size_t bytes : {3U * 1024 + 127, 1024U + 127}) {
        std::vector<char> memory(bytes + 1);
        Workspace workspace;
        workspace.host = &memory[1];
        workspace.host_bytes = static_cast<int64_t>(bytes);
        window.output.fill(-1);
        ASSERT_EQ(with_workspace(workspace, [&] { return window.run(window_cpu); }), 0);
        EXPECT_TRUE(window.is_right());
        EXPECT_EQ(release_pools(), 0);

        workspace.host_bytes = 1000;
        EXPECT_EQ(with_workspace(workspace, [&] { return window.run(window_cpu); }), halide_error_code_out_of_memory);
        EXPECT_THAT(last_error(), AllOf(HasSubstr("squares"), HasSubstr("query_workspace")));
    }
    ASSERT_EQ(window.run(window_cpu), 0);
    EXPECT_GT(release_pools(), 0) << "the workspace outlived with_workspace";
}

TEST_F(Host, ConcurrentCallersAndReleases) {
    on_threads(5, [](int index) {
        Window own(20 + index);
        for (int call = 0; call < 30; call++) {
            if (index == 0) {
                release_pools();
            }
            EXPECT_EQ(own.run(window_cpu, 100 * index + call), 0);
            EXPECT_TRUE(own.is_right());
        }
    });
}

TEST_F(Host, TheLogHasALineForEachLaunch) {
    setenv("SPILLWAY_LOG", "1", 1);
    testing::internal::CaptureStderr();
    ASSERT_EQ(window.run(window_cpu), 0);
    unsetenv("SPILLWAY_LOG");
    ASSERT_EQ(window.run(window_cpu), 0);
    EXPECT_EQ(testing::internal::GetCapturedStderr(),
              "spillway: output.s0 version=0 blocks=50 slots=3 pool_bytes=3072 shared_bytes=0\n");
}

}  // namespace
}  // namespace spillway::test
