// Each of the interpreter's checks finds a planted fault, and passes the same code without it.

#include <future>
#include <utility>

#include "cuda/planted.h"

namespace spillway::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST_F(Planted, OutOfBounds) {
    for (const std::string store : {"st.global.b32 [%rd2+", "st.shared.b32 [%rd1+"}) {
        EXPECT_EQ(run(store + "768], %r0;"), "");
        EXPECT_THAT(run(store + "772], %r0;"), at_line(12, "out of bounds: 4 bytes at 1024"));
        EXPECT_THAT(run(store + "-4], %r0;"), at_line(12, "out of bounds: 4 bytes at -4"));
    }
    EXPECT_EQ(run("st.local.b32 [depot+28], %r0;"), "");
    EXPECT_THAT(run("ld.local.b32 %r2, [depot+32];"), at_line(12, "out of bounds"));
    ASSERT_EQ(cuMemFree_v2(buffer), 0);
    EXPECT_THAT(run(fill), at_line(12, "freed"));
}

TEST_F(Planted, APrefetchOfNoAllocation) {
    EXPECT_EQ(run("prefetch.global.L2 [%rd2+768];"), "");
    EXPECT_THAT(run("prefetch.global.L2 [%rd2+772];"), at_line(12, "out of bounds"));
}

TEST_F(Planted, AnMmaThatOnlySomeLanesReach) {
    const std::string mma = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r2, %r3, %r4, %r5}, "
                            "{%r1, %r1, %r1, %r1}, {%r1, %r1}, {%r1, %r1, %r1, %r1};";
    EXPECT_EQ(run("setp.lt.u32 %p1, %r0, 32; @%p1 " + mma), "");
    EXPECT_THAT(run("setp.lt.u32 %p1, %r0, 33; @%p1 " + mma), at_line(12, "only some of a warp's lanes"));
}

TEST_F(Planted, Misaligned) {
    EXPECT_EQ(run("ld.global.v4.b32 {%r2, %r3, %r4, %r5}, [%rd0+16];"), "");
    EXPECT_THAT(run("ld.global.v4.b32 {%r2, %r3, %r4, %r5}, [%rd0+8];"), at_line(12, "misaligned"));
    EXPECT_THAT(run("st.shared.b32 [%rd1+2], %r0;"), at_line(12, "misaligned"));
    EXPECT_THAT(run("st.local.v2.b32 [depot], {%r0, %r0};"), at_line(12, "aligned to only 4"));
}

TEST_F(Planted, UnwrittenMemoryThatDecidesSomething) {
    for (const std::string garbage :
         {"ld.shared.b32 %r2, [%rd1];\n", "ld.local.b32 %r2, [depot];\n", "ld.global.b32 %r2, [%rd2];\n"}) {
        EXPECT_THAT(run(garbage + "setp.gt.s32 %p1, %r2, 0;\n@%p1 ret;"),
                    at_line(14, "condition depends on unwritten"));
        EXPECT_THAT(run(garbage + "and.b32 %r2, %r2, 4; cvt.u64.u32 %rd3, %r2;\nst.shared.b32 [%rd3], 0;"),
                    at_line(14, "address depends on unwritten"));
        EXPECT_EQ(run(garbage + "selp.b32 %r2, %r2, %r0, 0; setp.gt.s32 %p1, %r2, 0; @%p1 ret;"), "");
    }
}

TEST_F(Planted, UnwrittenMemoryThatReachesTheHost) {
    std::array<int32_t, 64> values{};
    const std::string body = "ld.shared.b32 %r2, [%rd1];\nmul.f32 %r2, %r2, 0f00000000;\nst.global.b32 [%rd2], %r2;";
    EXPECT_EQ(run(body), "");
    EXPECT_NE(cuMemcpyDtoH_v2(values.data(), buffer, sizeof(values)), 0);
    EXPECT_THAT(faults(), at_line(14, "unwritten memory"));
    EXPECT_EQ(run("st.shared.b32 [%rd1], 0;" + body), "");
    EXPECT_EQ(cuMemcpyDtoH_v2(values.data(), buffer, sizeof(values)), 0);
}

TEST_F(Planted, SharedMemoryThatOnlyAnotherBlockWrote) {
    const std::string body =
        "@%p1 st.shared.b32 [%rd1], 1;\nld.shared.b32 %r2, [%rd1]; setp.gt.s32 %p2, %r2, 0; @%p2 ret;";
    EXPECT_EQ(run("setp.lt.s32 %p1, %r1, 8;" + body, {8}), "");
    EXPECT_THAT(run("setp.ne.s32 %p1, %r1, 3;" + body, {8}), at_line(13, "unwritten"));
}

TEST_F(Planted, ARaceWithinABlock) {
    const std::string store = "st.shared.b32 [%rd1], %r0;\n";
    const std::string load_next = "ld.shared.b32 %r2, [%rd1+4];\n";
    EXPECT_THAT(run(store + load_next), AllOf(HasSubstr("a race within a block"), HasSubstr("kernel planted, line 1")));
    EXPECT_THAT(run(store + "bar.sync 0;\n" + load_next + "st.shared.b32 [%rd1], 777;", {1, 32}),
                at_line(15, "a race within a block, with a load"));
    EXPECT_THAT(run("st.shared.b32 [0], %r0;"), at_line(12, "a race within a block, with the store"));
    EXPECT_EQ(run(store + "bar.sync 0;" + load_next + "bar.sync 0; st.shared.b32 [%rd1], 777;"), "");
    EXPECT_EQ(run("st.shared.b32 [0], 5; ld.shared.b32 %r2, [0];"), "");
}

TEST_F(Planted, ARaceBetweenBlocks) {
    EXPECT_THAT(run("bar.sync 0; st.global.b32 [%rd2], %r1; bar.sync 0;", {2}), at_line(12, "a race between blocks"));
    EXPECT_THAT(run("setp.eq.s32 %p1, %r1, 0; @%p1 st.global.b32 [%rd2], -7; @!%p1 ld.global.b32 %r2, [%rd2];", {2}),
                at_line(12, "a race between blocks"));
    EXPECT_EQ(run(fill, {2}), "");
    EXPECT_EQ(run("atom.global.add.u32 %r2, [%rd0], 1;", {2}), "");
    EXPECT_THAT(run("atom.global.add.u32 %r2, [%rd0], 1;\nld.global.b32 %r2, [%rd0];"), at_line(13, "a race"));
    int32_t total = 0;
    EXPECT_EQ(cuMemcpyDtoH_v2(&total, buffer, sizeof(total)), 0);
    EXPECT_EQ(total, 2 * 64 + 32);
}

TEST_F(Planted, ANonCoherentLoadOfWhatIsStored) {
    const std::string load_own = "ld.global.nc.b32 %r2, [%rd2];\n";
    EXPECT_THAT(run(load_own + fill), at_line(13, "non-coherent"));
    EXPECT_THAT(run(fill + "\n" + load_own), at_line(13, "non-coherent"));
    EXPECT_EQ(run(load_own), "");
}

TEST_F(Planted, ADivergentBarrier) {
    for (const std::string condition : {"setp.lt.s32 %p1, %r0, 5;", "setp.lt.s32 %p1, %r0, 32;"}) {
        EXPECT_THAT(run(condition + "@%p1 ret;\nbar.sync 0;"), at_line(13, "divergent barrier"));
        EXPECT_THAT(run(condition + "@%p1 bra other;\nbar.sync 0; ret;\nother:\nbar.sync 0;"), HasSubstr("divergent"));
        EXPECT_EQ(run(condition + "@%p1 bra joined;\n" + fill + "\njoined:\nbar.sync 0;"), "");
    }
}

TEST_F(Planted, ALaunchPastALimit) {
    void *function = load("");
    const auto is_past = [](const std::string &what) { return HasSubstr("kernel planted is past a limit: " + what); };
    EXPECT_EQ(launch(function, {1, 1024, 48 << 10}), "");
    EXPECT_THAT(launch(function, {1, 1025}), is_past("1025 threads"));
    EXPECT_THAT(launch(function, {0}), is_past("0 blocks"));
    EXPECT_THAT(launch(function, {1, 1, (48 << 10) + 1}), is_past("49153 bytes"));
    EXPECT_NE(cuFuncSetAttribute(function, cu::max_dynamic_shared_bytes, (227 << 10) + 1), 0);
    EXPECT_THAT(faults(), HasSubstr("past a limit"));
    EXPECT_EQ(cuFuncSetAttribute(function, cu::max_dynamic_shared_bytes, 227 << 10), 0);
    EXPECT_EQ(launch(function, {1, 1, 227 << 10}), "");
    void *argument = &buffer;
    EXPECT_NE(cuLaunchKernel(function, 1, 65536, 1, 1, 1, 1, 0, nullptr, &argument, nullptr), 0);
    EXPECT_THAT(faults(), is_past("65536 blocks along y"));
    spillway_cuda_interpreter()->registers_per_thread = 65;
    EXPECT_THAT(launch(function, {1, 1024}), is_past("the registers"));
}

TEST_F(Planted, AnInstructionThatItDoesNotKnow) {
    for (const char *unknown : {"sad.u32 %r2, %r0, %r0, %r0;", "add.sat.s32 %r2, %r0, %r0;", "mov.u32 %r2, %clock;",
                                "membar.gl;", "bar.sync 1, 32;"}) {
        EXPECT_THAT(run(unknown), at_line(12, "does not know"));
    }
    EXPECT_THAT(run("trap;"), at_line(12, "trapped"));
}

TEST_F(Planted, AMisusedContext) {
    void *function = load(fill);
    void *stream = new_stream();
    void *other = nullptr;
    ASSERT_EQ(cuCtxPopCurrent_v2(&other), 0);
    EXPECT_THAT(launch(function), HasSubstr("no context is current"));
    ASSERT_EQ(cuCtxCreate_v2(&other, 0, 0), 0);
    EXPECT_THAT(launch(function), HasSubstr("kernel planted belongs to another context"));
    EXPECT_THAT(run(fill), at_line(12, "memory belongs to another context"));
    EXPECT_THAT(launch(load(""), {}, stream), HasSubstr("stream belongs to another context"));
    ASSERT_EQ(cuCtxDestroy_v2(other), 0);
    EXPECT_NE(cuCtxPushCurrent_v2(other), 0);
    EXPECT_THAT(faults(), HasSubstr("context is destroyed"));
}

TEST_F(Planted, StreamsThatShareMemoryInNoOrder) {
    void *function = load(fill);
    void *first = new_stream();
    void *second = new_stream();
    void *event = nullptr;
    ASSERT_EQ(cuEventCreate(&event, 0), 0);
    EXPECT_EQ(launch(function, {}, first), "");
    EXPECT_THAT(launch(function, {}, second),
                HasSubstr("between streams: kernel planted does not wait for kernel planted"));
    ASSERT_EQ(cuEventRecord(event, first) | cuStreamWaitEvent(second, event, 0), 0);
    EXPECT_EQ(launch(function, {}, second), "");
    EXPECT_THAT(launch(function), HasSubstr("between streams"));
    ASSERT_EQ(cuStreamSynchronize(second), 0);
    EXPECT_EQ(launch(function) + launch(function, {}, new_stream(0)) + launch(function), "");
    ASSERT_EQ(cuStreamDestroy_v2(first), 0);
    EXPECT_THAT(launch(function, {}, first), HasSubstr("stream is destroyed"));
}

TEST_F(Planted, ThePerThreadStreamOfTwoThreads) {
    void *function = load(fill);
    void *own = reinterpret_cast<void *>(cu::per_thread_stream);  // NOLINT(performance-no-int-to-ptr)
    EXPECT_EQ(launch(function, {}, own) + launch(function, {}, own), "");
    const auto from_another_thread = [&] {
        cuCtxPushCurrent_v2(context);
        return launch(function, {}, own);
    };
    EXPECT_THAT(std::async(std::launch::async, from_another_thread).get(), HasSubstr("between streams"));
}

TEST_F(Planted, FreeingMemoryInUseOrTwice) {
    spillway_cuda_interpreter()->frees_wait = false;
    EXPECT_EQ(run(fill), "");
    EXPECT_NE(cuMemFree_v2(buffer), 0);
    EXPECT_THAT(faults(), HasSubstr("in use by kernel planted"));
    EXPECT_EQ(cuCtxSynchronize() | cuMemFree_v2(buffer), 0);
    EXPECT_NE(cuMemFree_v2(buffer), 0);
    EXPECT_THAT(faults(), HasSubstr("already free"));
}

TEST_F(Planted, WhatACaptureForbids) {
    void *function = load(fill);
    void *stream = new_stream(0);
    void *graph = nullptr;
    uint64_t address = 0;
    ASSERT_EQ(cuStreamBeginCapture_v2(stream, cu::Global), 0);
    EXPECT_EQ(launch(function, {}, stream), "");
    EXPECT_THAT(launch(function), HasSubstr("legacy stream"));
    EXPECT_NE(cuMemAlloc_v2(&address, 4), 0);
    EXPECT_NE(cuStreamSynchronize(stream), 0);
    EXPECT_THAT(faults(),
                AllOf(HasSubstr("cuMemAlloc_v2: not allowed"), HasSubstr("cuStreamSynchronize: not allowed")));
    ASSERT_EQ(cuStreamEndCapture(stream, &graph), 0);
    EXPECT_THAT(spillway_cuda_interpreter()->launches, testing::IsEmpty());
    ASSERT_EQ(cuGraphInstantiateWithFlags(&graph, graph, 0) | cuGraphLaunch(graph, stream) | cuMemFree_v2(buffer), 0);
    EXPECT_NE(cuGraphLaunch(graph, stream), 0);
    EXPECT_THAT(faults(), at_line(12, "freed"));
}

TEST_F(Planted, AFaultThatNobodyTakesFailsTheProcess) {
    EXPECT_EXIT((cuMemFree_v2(buffer + 4), std::exit(0)), testing::ExitedWithCode(70), "CUDA fault in cuMemFree");
}

}  // namespace
}  // namespace spillway::test
