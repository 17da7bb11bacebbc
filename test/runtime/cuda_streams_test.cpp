// Pools on the caller's streams, and in graphs. The interpreter faults on any use that nothing orders.

#include <future>

#include <gmock/gmock.h>

#include <HalideRuntimeCuda.h>

#include "runtime/window.h"
#include "support/gpu_test.h"
#include "window_cuda.h"
#include "window_cuda_unmarked.h"

namespace spillway::test {
namespace {

using testing::IsEmpty;
using testing::SizeIs;

void *stream_for_halide = nullptr;

class CudaStreams : public GpuTest {
protected:
    static constexpr int blocks = 6;
    static constexpr int64_t pool_bytes = int64_t{blocks} * 1024;

    void SetUp() override {
        if (!on_cuda()) {
            GTEST_SKIP() << "only CUDA has streams";
        }
        GpuTest::SetUp();
        if (IsSkipped() || HasFailure()) {
            return;
        }
        last_error().clear();
        first.move_to(halide_cuda_device_interface());
        second.move_to(halide_cuda_device_interface());
        ASSERT_EQ(halide_cuda_acquire_context(nullptr, &context, true), 0);
        ASSERT_EQ(CUDA_CALL(cuCtxPushCurrent_v2)(context), 0);
        synchronize();
        halides_getter = halide_set_cuda_get_stream([](void *, void *, void **stream) {
            *stream = stream_for_halide;
            return 0;
        });
        set_frees_wait(false);
        watch_gpu();
    }

    void TearDown() override {
        if (context != nullptr) {
            synchronize();
            set_frees_wait(true);
            stream_for_halide = nullptr;
            halide_set_cuda_get_stream(halides_getter);
            CUDA_CALL(cuCtxPopCurrent_v2)(&context);
        }
        GpuTest::TearDown();
    }

    static void set_frees_wait(bool waits) {
        if (interpreter() != nullptr) {
            interpreter()->frees_wait = waits;
        }
    }

    static void synchronize() {
        EXPECT_EQ(CUDA_CALL(cuCtxSynchronize)(), 0);
    }

    static void *use_new_stream() {
        EXPECT_EQ(CUDA_CALL(cuStreamCreate)(&stream_for_halide, cu::non_blocking), 0);
        return stream_for_halide;
    }

    static void use_per_thread_streams() {
        stream_for_halide = reinterpret_cast<void *>(cu::per_thread_stream);  // NOLINT(performance-no-int-to-ptr)
    }

    /** Returns an executable graph, which outlives the graph that was captured. */
    static void *capture(const std::function<int()> &work) {
        void *graph = nullptr;
        void *executable = nullptr;
        EXPECT_EQ(CUDA_CALL(cuStreamBeginCapture_v2)(use_new_stream(), cu::Global), 0);
        EXPECT_EQ(work(), 0) << last_error();
        EXPECT_EQ(CUDA_CALL(cuStreamEndCapture)(stream_for_halide, &graph), 0);
        EXPECT_EQ(CUDA_CALL(cuGraphInstantiateWithFlags)(&executable, graph, 0), 0);
        EXPECT_EQ(CUDA_CALL(cuGraphDestroy)(graph), 0);
        return executable;
    }

    /** With a new input, so that only the graph can have made the output right. */
    static bool replays(void *executable, Window &window) {
        window.input.for_each_value([](int32_t &value) { value++; });
        window.input.set_host_dirty();
        window.move_to(halide_cuda_device_interface());
        window.output.set_device_dirty();
        return CUDA_CALL(cuGraphLaunch)(executable, stream_for_halide) == 0 && window.is_right();
    }

    /** A real driver lets go of a graph's pool on a thread of its own, a little later. */
    static int64_t destroy_and_release(void *executable) {
        synchronize();
        EXPECT_EQ(CUDA_CALL(cuGraphExecDestroy)(executable), 0);
        int64_t freed = release_pools();
        for (int tries = 0; tries < 500 && freed == 0; tries++, freed = release_pools()) {
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
        return freed;
    }

    void expect_both_right() {
        synchronize();
        EXPECT_TRUE(first.is_right());
        EXPECT_TRUE(second.is_right());
    }

    Window first{blocks}, second{blocks};
    void *context = nullptr;
    halide_cuda_get_stream_t halides_getter = nullptr;
};

TEST_F(CudaStreams, EachThreadsOwnStreamHasAPool) {
    use_per_thread_streams();
    ASSERT_EQ(first.run(window_cuda), 0);
    ASSERT_EQ(std::async(std::launch::async, [&] { return second.run(window_cuda); }).get(), 0);
    ASSERT_EQ(first.run(window_cuda), 0);
    EXPECT_THAT(gpu_log().created, SizeIs(2));
    expect_both_right();
}

TEST_F(CudaStreams, AThreadThatHasAnEndedOnesIdWaitsForItsKernels) {
    use_per_thread_streams();
    for (Window *window : {&first, &second}) {
        std::thread([=] { EXPECT_EQ(window->run(window_cuda), 0); }).join();
    }
    expect_both_right();
}

TEST_F(CudaStreams, AStreamThatHasADestroyedOnesHandleWaitsForItsKernels) {
    void *destroyed = use_new_stream();
    ASSERT_EQ(first.run(window_cuda), 0);
    ASSERT_EQ(CUDA_CALL(cuStreamDestroy_v2)(destroyed), 0);
    const bool is_reused = use_new_stream() == destroyed;
    ASSERT_EQ(second.run(window_cuda), 0);
    EXPECT_THAT(gpu_log().created, SizeIs(is_reused ? 1 : 2));
    expect_both_right();
}

TEST_F(CudaStreams, APoolIsFreedOnlyOnceItsKernelsHaveEnded) {
    for (const bool is_legacy : {true, false}) {
        void *stream = is_legacy ? nullptr : use_new_stream();
        ASSERT_EQ(first.run(window_cuda), 0);
        ASSERT_EQ(first.run(window_cuda, 2048 / 4 - 32), 0);
        EXPECT_TRUE(is_legacy || CUDA_CALL(cuStreamDestroy_v2)(stream) == 0);
        EXPECT_EQ(release_pools(), 2 * pool_bytes);
        EXPECT_EQ(gpu_log().live_bytes, 0);
    }
}

TEST_F(CudaStreams, AGraphKeepsItsPoolToItselfUntilItIsDestroyed) {
    void *eager = use_new_stream();
    ASSERT_EQ(first.run(window_cuda), 0);
    synchronize();
    void *graph = capture([&] { return first.run(window_cuda); });
    EXPECT_EQ(release_pools(), pool_bytes) << "only the warm call's";
    EXPECT_TRUE(replays(graph, first));

    // The graph runs on another stream, beside calls on the one that captured it.
    ASSERT_EQ(CUDA_CALL(cuGraphLaunch)(graph, eager), 0);
    ASSERT_EQ(second.run(window_cuda), 0);
    ASSERT_EQ(second.run(window_cuda, 2048 / 4 - 32), 0);
    expect_both_right();
    EXPECT_EQ(release_pools(), 2 * pool_bytes);
    EXPECT_TRUE(replays(graph, first));
    EXPECT_EQ(destroy_and_release(graph), pool_bytes);
}

TEST_F(CudaStreams, AGraphsLaunchesShareAPoolAndKeepOneThatWasOutgrown) {
    void *graph = capture(
        [&] { return first.run(window_cuda) | second.run(window_cuda) | second.run(window_cuda, 2048 / 4 - 32); });
    EXPECT_THAT(gpu_log().created, testing::ElementsAre(pool_bytes, 2 * pool_bytes));
    EXPECT_EQ(release_pools(), 0);
    EXPECT_TRUE(replays(graph, first));
    EXPECT_TRUE(replays(graph, second));
    EXPECT_GE(destroy_and_release(graph), pool_bytes);
}

TEST_F(CudaStreams, ADestroyedGraphsPoolServesTheNext) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "a real driver does not say when it has let go of a graph";
    }
    for (int round = 0; round < 3; round++) {
        void *graph = capture([&] { return first.run(window_cuda); });
        EXPECT_EQ(release_pools(), 0);
        EXPECT_TRUE(replays(graph, first));
        ASSERT_EQ(CUDA_CALL(cuGraphExecDestroy)(graph), 0);
    }
    EXPECT_THAT(gpu_log().created, SizeIs(1));
    ASSERT_EQ(first.run(window_cuda), 0);
    EXPECT_EQ(gpu_log().live_bytes, pool_bytes);
}

TEST_F(CudaStreams, AGraphWithAWorkspaceOrLargeSharedMemoryTakesNoPool) {
    Halide::Runtime::Buffer<uint8_t> memory(static_cast<int>(pool_bytes));
    ASSERT_EQ(memory.device_malloc(halide_cuda_device_interface()), 0);
    const Workspace workspace{nullptr, 0, halide_cuda_get_device_ptr(nullptr, memory), pool_bytes};
    watch_gpu();
    void *graph = capture([&] {
        return with_workspace(workspace, [&] { return first.run(window_cuda); }) |
               second.run(window_cuda_unmarked, 20000);
    });
    EXPECT_THAT(gpu_log().created, IsEmpty());
    EXPECT_TRUE(replays(graph, first));
    EXPECT_TRUE(replays(graph, second));
    EXPECT_EQ(CUDA_CALL(cuGraphExecDestroy)(graph), 0);
}

TEST_F(CudaStreams, AnotherThreadsCaptureDoesNotStopAPoolFromGrowing) {
    void *eager = use_new_stream();
    ASSERT_EQ(second.run(window_cuda), 0);
    void *graph = capture([&] {
        void *captured = std::exchange(stream_for_halide, eager);
        const int result = std::async(std::launch::async, [&] { return second.run(window_cuda, 1000); }).get();
        stream_for_halide = captured;
        return result | first.run(window_cuda);
    });
    EXPECT_TRUE(replays(graph, first));
    expect_both_right();
    release_pools();
    EXPECT_EQ(destroy_and_release(graph), pool_bytes);
}

}  // namespace
}  // namespace spillway::test
