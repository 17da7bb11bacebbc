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
        EXPECT_THAT(launched(), AllOf(testing::Le(512), testing::Ge(128)));
        EXPECT_EQ(launched() % 32, 0);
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
        GTEST_SKIP() << "on CUDA a launch bound sees to this, which the runtime's tests cover";
    }
    const int limit = Device::query(gpu()).max_threads;
    out(x) = x * x;
    expected = reference(out, {limit});
    out.gpu_tile(x, xo, xi, limit);
    enable(out, with_threads(limit));
    test::GpuFaults faults;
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
    EXPECT_EQ(launch.threads, 512);
    EXPECT_EQ(launch.problem, "");
    EXPECT_THAT(MemoryPlan{{launch}}.table(), HasSubstr("512 threads, which stride over 5,776"));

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
    EXPECT_EQ(launch.threads, 224);
    EXPECT_EQ(launch.problem, "");
}

TEST_F(Threads, GoOnlyOverThePointsOfEachStage) {
    f(x, y) = x * 7 + y * y;
    g(x, y) = x - y;
    out(x, y) = f(x + 61, y) + f(x, y) + g(x, y + 70) + g(x, y);
    expected = reference(out, {8, 8});
    out.gpu_tile(x, y, xo, yo, xi, yi, 2, 2);
    for (Func stage : {f, g}) {
        stage.compute_at(out, xo).gpu_threads(x, y);
    }
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(1000)));
    EXPECT_EQ(launched(), 160) << "for 2 x 72 points, where the stages together span 63 x 72";
}

TEST_F(Threads, ThatStrideStopAtARunTimeExtentBelowAStagesBound) {
    Param<int> width("width", 5);
    const RDom part(0, min(width, 16), 0, 90);
    out(x, y, z) = 0;
    out(part.x, part.y, z) += part.x + part.y + 1;
    expected = reference(out, {16, 90, 2});
    out.update().gpu_blocks(z).gpu_threads(part.x, part.y);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(64)));
}

TEST_F(Threads, GoByTheirExtentWhereAConditionsOnlyBoundIsThatOfAType) {
    const Param<int> side("side", 8);
    const ImageParam lengths = random_input(UInt(16), {5}, 9);
    RDom part(0, side, 0, side);
    part.where(part.x < cast<int>(lengths(z)) && part.y < cast<int>(lengths(z + 1)));
    out(x, y, z) = 0;
    out(part.x, part.y, z) = part.x + part.y + 1;
    expected = reference(out, {8, 8, 4});
    out.update().gpu_blocks(z).gpu_threads(part.x, part.y);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options()));
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_threads(32)));
}

TEST_F(Threads, OptionsAreForTheFuncOfExactlyThatNameAndNotForOneThatIsFusedIntoAnother) {
    Func first("twin");
    Func second("twin");
    first(x) = x;
    second(x) = x + 1;
    g(x) = x + 2;
    out(x) = first(x) + second(x) + g(x);
    for (Func stage : {first, second, g}) {
        stage.compute_root().gpu_tile(x, xo, xi, 64);
    }
    g.compute_with(second, xo);
    Options options;
    options.kernels[g.name()].max_threads = 32;
    EXPECT_THAT(error_of([&] { enable(out, options); }), HasSubstr("of its own"));
    options.kernels = {{first.name(), {0, 0, 32}}};
    enable(out.set_estimate(x, 0, 64), options);
    for (const LaunchPlan &launch : explain(out, cuda(), Device()).launches) {
        EXPECT_EQ(launch.threads, launch.name == first.name() + ".s0" ? 32 : 64) << launch.name;
    }
}

TEST_F(Threads, OnANaturalTileCostNoMoreThanOnOneThatIsFlattenedByHand) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter counts";
    }
    const ImageParam input = random_input(Int(32), {160, 160, 16});
    // The tile of the output, and the halo of the stage.
    for (const auto &[side, depth, halo] : {std::tuple(32, 1, 2), {16, 1, 100}, {16, 5, 4}}) {
        for (const Memory memory : {Memory::Auto, global}) {
            const auto counts = [&, side = side, depth = depth, halo = halo](int flat_threads) {
                Func stage;
                Func result;
                stage(x, y, z) = input(x, y, z) * 3;
                result(x, y, z) = stage(x, y, z) + stage(x + halo, y + halo, z + (depth > 1 ? halo : 0));
                result.tile({x, y, z}, {xo, yo, zo}, {x, y, z}, {side, side, depth}).gpu_blocks(xo, yo, zo);
                for (Func each : {stage.compute_at(result, xo).store_in(memory), result}) {
                    flat_threads == 0
                        ? each.gpu_threads(x, y, z)
                        : each.fuse(x, y, x).fuse(x, z, x).split(x, x, xt, flat_threads, guard).gpu_threads(xt);
                }
                enable(result);
                result.realize({32, 32, depth}, cuda());
                return interpreter()->launches.back();
            };
            const LaunchCounts natural = counts(0);
            const LaunchCounts flat = counts(static_cast<int>(natural.threads));
            std::cout << side + halo << " " << memory << ": " << natural.threads << " threads, " << natural.instructions
                      << " instructions over " << flat.instructions << ", " << natural.sectors() << " sectors over "
                      << flat.sectors() << "\n";
            EXPECT_LE(natural.instructions * 10, flat.instructions * 11) << halo;
            EXPECT_LE(natural.sectors() * 10, flat.sectors() * 11) << halo;
        }
    }
}

TEST_F(Threads, SlotsAndSharedMemoryCanBeSetForOneKernel) {
    f(x, y) = x * 7 + y * y;
    g(x, y) = f(x, y) + f(x + 180, y + 180);
    Func h("h");
    h(x, y) = g(x, y) * 2;
    out(x, y) = h(x, y) + h(x + 1, y + 1);
    expected = reference(out, {15, 47});
    g.compute_root().gpu_tile(x, y, xo, yo, xi, yi, 16, 16);
    f.compute_at(g, xo).gpu_threads(x, y);
    out.gpu_tile(x, y, xo, yo, xi, yi, 15, 15).set_estimates({{0, 15}, {0, 4700}});
    h.compute_at(out, xo).gpu_threads(x, y);
    Options options = with_threads(64);
    options.shared_limit = 100;
    options.kernels[g.name()].max_threads = 96;
    options.kernels["g"].max_slots = 2;
    options.kernels[out.name()].shared_limit = 2000;
    watch_gpu();
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), options));
    const std::vector<test::GpuLaunch> launches = gpu_log().launches;
    ASSERT_EQ(launches.size(), 2U);
    EXPECT_EQ(std::tuple(launches[0].blocks, launches[0].threads, launches[0].shared_bytes), std::tuple(2, 96, 0));
    EXPECT_EQ(std::tuple(launches[1].blocks, launches[1].threads, launches[1].shared_bytes), std::tuple(4, 64, 1024));

    // Only a kernel's own limit goes past the rule that leaves room for a second block.
    const auto plan_with = [&](const Options &chosen) {
        Func enabled = out;
        enable(enabled, chosen);
        return explain(enabled, cuda(), Device()).launches.at(0);
    };
    options = {0, 0, 1 << 20};
    EXPECT_EQ(plan_with(options).shared_bytes, 0);
    options.kernels["g"] = {0, 1 << 20, 1 << 20};
    const LaunchPlan largest = plan_with(options);
    EXPECT_EQ(std::tuple(largest.shared_bytes, largest.shared_limit, largest.threads),
              std::tuple(196 * 196 * 4, 227 << 10, 1024));
}

TEST_F(Threads, OptionsForAFuncThatLaunchesNothingOrInBadTextAreRefused) {
    define(1);
    Options options;
    options.kernels["f"].max_slots = 1;
    EXPECT_THAT(error_of([&] { enable(out, options); }),
                AllOf(HasSubstr("has f, but"), HasSubstr("are " + out.name())));
    options.kernels = {{"out", {-1}}};
    EXPECT_THAT(error_of([&] { enable(out, options); }), HasSubstr("negative"));

    internal::set_kernel_options(options, "out.max_slots:3,a.shared_limit:9,a.max_threads:64");
    EXPECT_EQ(std::tuple(options.kernels["out"].max_slots, options.kernels["a"].shared_limit,
                         options.kernels["a"].max_threads),
              std::tuple(3, 9, 64));
    for (const char *text : {"out", "out.slots:3", "out.max_slots:", "out.max_slots:3x", "max_slots:3",
                             "out.max_slots:3,", "a.max_slots:99999999999"}) {
        EXPECT_THAT(error_of([&] { internal::set_kernel_options(options, text); }), HasSubstr("FUNC.OPTION:NUMBER"))
            << text;
    }
}

TEST_F(Threads, ANegativeLimitIsRefused) {
    define(1);
    EXPECT_THAT(error_of([&] { enable(out, with_threads(-1)); }), HasSubstr("negative"));
}

}  // namespace
}  // namespace spillway::test
