// A block's threads stride over a stage that has more points than the device allows threads.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class Threads : public OnGpu {
protected:
    /** A tile of f has (16 + 2 reach)^2 points. */
    void define(const Expr &reach) {
        f(x, y) = x * 7 + y * y;
        out(x, y) = f(x - reach, y - reach) + 3 * f(x + reach, y + reach);
        expected = reference(out, {32, 32});
        out.gpu_tile(x, y, xo, yo, xi, yi, 16, 16).set_estimates({{0, 32}, {0, 32}});
        f.compute_at(out, xo).gpu_threads(x, y);
    }

    static Options with_threads(int threads) {
        Options options;
        options.max_threads = threads;
        return options;
    }

    static int64_t launched() {
        return gpu_log().launches.back().threads;
    }

    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

TEST_F(Threads, StrideWhereverTheFuncIsStored) {
    define(30);
    const int limit = Device::query(gpu()).max_threads;
    ASSERT_LT(limit, 76 * 76);
    for (const Memory memory : {global, Memory::Auto, Memory::GPUShared, Memory::Heap}) {
        f.store_in(memory);
        EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options())) << memory;
        EXPECT_THAT(launched(), AllOf(testing::Le(limit), testing::Gt(limit * 9 / 10)));
    }
}

TEST_F(Threads, OfRunTimeExtentStrideOnlyWhenTheyMust) {
    Param<int> reach("reach", 2);
    define(reach);
    enable(out);
    EXPECT_TRUE(computes(out, expected, gpu()));
    EXPECT_EQ(launched(), 20 * 20);

    reach.set(30);
    Buffer<int> wide(32, 32);
    wide.for_each_element([&](int i, int j) {
        wide(i, j) = (i - 30) * 7 + (j - 30) * (j - 30) + 3 * ((i + 30) * 7 + (j + 30) * (j + 30));
    });
    EXPECT_TRUE(computes(out, wide, gpu()));
    EXPECT_LE(launched(), Device::query(gpu()).max_threads);
}

TEST_F(Threads, StrideInAKernelWithNoScratch) {
    out(x, y, z) = x + 100 * y + 10000 * z;
    expected = reference(out, {20, 20, 20});
    out.gpu_tile(x, y, z, xo, yo, zo, xi, yi, zi, 20, 20, 20);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options()));
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(7)));
    EXPECT_LE(launched(), 7);
}

TEST_F(Threads, ThatStrideTakeScratchForThoseThatRun) {
    const RDom tap(0, 64);
    g(z, x) = z * x;
    out(x) = sum(g((tap * 5) % 64, x));
    expected = reference(out, {128});
    out.gpu_tile(x, xo, xi, 128);
    g.compute_at(out, xi).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(8)));
    EXPECT_EQ(release_pools(), 8 * 64 * 4);
    g.store_in(Memory::Heap);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(8)));
}

TEST_F(Threads, KeepWithinWhatTheKernelsRegistersAllow) {
    if (on_cuda()) {
        GTEST_SKIP() << "on CUDA a cap on registers decides this, which the runtime's tests cover";
    }
    const int limit = Device::query(gpu()).max_threads;
    out(x) = x * x;
    expected = reference(out, {limit});
    out.gpu_tile(x, xo, xi, limit);
    enable(out);
    workloads::GpuFaults faults;
    faults.kernel_threads = limit / 2;
    watch_gpu(faults);
    EXPECT_TRUE(computes(out, expected, gpu()));
    EXPECT_EQ(launched(), limit / 2);
    watch_gpu(faults);
    EXPECT_TRUE(computes(out, expected, gpu()));
    EXPECT_EQ(launched(), limit / 2);
    EXPECT_EQ(gpu_log().kernel_queries, 0);
}

TEST_F(Threads, AKernelThatFitsIsStockHalides) {
    out(x, y) = x + y;
    out.gpu_tile(x, y, xo, yo, xi, yi, 16, 16);
    const auto loops_in = [](const Internal::For *kernel) {
        return count_nodes<Internal::For>(kernel->body,
                                          [](const Internal::For *op) { return !Internal::is_gpu(op->for_type); });
    };
    const Internal::Stmt for_cuda = lowered(out, cuda());
    ASSERT_EQ(kernels_of(for_cuda).size(), 1U);
    EXPECT_EQ(loops_in(kernels_of(for_cuda).front()), 0);
    const Internal::Stmt for_opencl = lowered(out, opencl());
    ASSERT_EQ(kernels_of(for_opencl).size(), 1U);
    EXPECT_EQ(loops_in(kernels_of(for_opencl).front()), 0);
}

TEST_F(Threads, OnlyFormsThatADeviceCouldNeedAreCompiled) {
    for (const auto &[threads, for_cuda, for_opencl] :
         {std::tuple(512, 1U, 2U), {1024, 1U, 2U}, {2048, 1U, 2U}, {16384, 1U, 1U}}) {
        out = Func();
        out(x) = x;
        out.gpu_tile(x, xo, xi, threads);
        EXPECT_EQ(kernels_of(lowered(out, cuda())).size(), for_cuda) << threads;
        EXPECT_EQ(kernels_of(lowered(out, opencl())).size(), for_opencl) << threads;
    }
}

TEST_F(Threads, AreNoMoreThanACpuDeviceHasStackForTheirArrays) {
    const RDom tap(0, 1024);
    f(x, y) = x * y;
    g(x, y) = x;
    out(x) = sum(f((tap * 7 + x) % 1024, x)) + g(x / 2, 0);
    expected = reference(out, {4096});
    out.gpu_tile(x, xo, xi, 4096);
    f.compute_at(out, xi);
    g.compute_at(out, xo).gpu_threads(x);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options()));
    EXPECT_LE(launched(), 1024);
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Threads, ExplainShowsThoseAskedForAndUsed) {
    define(30);
    LaunchPlan launch = explain(out, cuda(), Device()).launches.at(0);
    EXPECT_EQ(launch.threads_asked, 76 * 76);
    EXPECT_EQ(launch.threads, 38 * 26);
    EXPECT_EQ(launch.problem, "");
    EXPECT_THAT(MemoryPlan{{launch}}.table(), HasSubstr("988 threads, which stride over 5,776"));

    enable(out, with_threads(500));
    launch = explain(out, gpu(), Device::query(gpu())).launches.at(0);
    ASSERT_TRUE(computes(out, expected, gpu()));
    EXPECT_EQ(launch.threads, launched());
    EXPECT_LE(launch.threads, 500);
}

TEST_F(Threads, StrideAlongADimensionThatIsTooLong) {
    out(x, y, z) = x + y + z;
    out.gpu_tile(x, y, z, xo, yo, zo, xi, yi, zi, 1, 2, 100).set_estimates({{0, 4}, {0, 4}, {0, 100}});
    const LaunchPlan launch = explain(out, cuda(), Device()).launches.at(0);
    EXPECT_EQ(launch.threads, 2 * 64);
    EXPECT_EQ(launch.problem, "");
}

TEST_F(Threads, ANegativeLimitIsRefused) {
    define(1);
    EXPECT_THAT(error_of([&] { enable(out, with_threads(-1)); }), HasSubstr("negative"));
}

}  // namespace
}  // namespace spillway::test
