// Tuning JIT pipelines. No test here depends on which choice is the fastest.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using testing::internal::CaptureStderr;
using testing::internal::GetCapturedStderr;

class Tune : public OnGpu {
protected:
    void TearDown() override {
        use_tuning({});
        OnGpu::TearDown();
    }

    /** A tile of its stage has 80 x 80 ints at a reach of 32. */
    Func pipeline(const Options &options, Halide::MemoryType memory = Halide::MemoryType::Auto, int factor = 3) {
        Func f("stage");
        Func out("tuned");
        f(x, y) = x * 7 + y * y;
        out(x, y) = f(x - reach, y - reach) + factor * f(x + reach, y + reach);
        expected = reference(out, {96, 32});
        out.gpu_tile(x, y, xo, yo, xi, yi, 16, 16).set_estimates({{0, 96}, {0, 32}});
        f.compute_at(out, xo).store_in(memory).gpu_threads(x, y);
        enable(out, options);
        return out;
    }

    Tuning tuned(Func &out, const Target &target = gpu()) {
        return tune([&] { return computes(out, expected, target) ? 0 : 1; });
    }

    static Options within(int threads) {
        Options options;
        options.max_threads = threads;
        return options;
    }

    Param<int> reach{"reach", 32};
    Buffer<> expected;
};

TEST_F(Tune, TriesTiersThreadsAndSlotsWhichAllGiveTheSameValuesWithinTheOptions) {
    Options options = within(64);
    options.max_pool_bytes = 5 * 80 * 80 * 4 + 100;
    Func out = pipeline(options);
    std::set<int64_t> threads;
    std::set<int64_t> shared;
    int64_t most_slots = 0;
    int last_count = 0;
    int last_left = -1;
    const Tuning tuning = tune(
        [&] {
            watch_gpu();
            EXPECT_TRUE(computes(out, expected, gpu()));
            const test::GpuLaunch launch = gpu_log().launches.back();
            threads.insert(launch.threads);
            shared.insert(launch.shared_bytes);
            most_slots = std::max(most_slots, launch.shared_bytes == 0 ? launch.blocks : 0);
            return 0;
        },
        [&](int calls, int left) {
            EXPECT_EQ(calls, ++last_count);
            last_left = left;
        });
    EXPECT_THAT(threads, testing::ElementsAre(32, 64));
    EXPECT_THAT(shared, testing::ElementsAre(0, 80 * 80 * 4));
    EXPECT_EQ(most_slots, 5);
    EXPECT_EQ(last_left, 0);
    ASSERT_EQ(tuning.launches.size(), 1U);
    const TunedLaunch &launch = tuning.launches.front();
    EXPECT_EQ(std::tuple(launch.name, launch.device), std::tuple("tuned.s0", Device::query(gpu()).name));
    EXPECT_TRUE(launch.blocks.least == 8 && launch.blocks.most == 15 && launch.block_bytes.least == 16384);
    EXPECT_TRUE(0 < launch.seconds && launch.seconds <= launch.untuned_seconds);
    EXPECT_EQ(current_tuning().json(), tuning.json());
    EXPECT_THAT(tuning.table(), AllOf(HasSubstr("tuned.s0"), HasSubstr("8-15"), HasSubstr(launch.choices())));
}

TEST_F(Tune, IsFollowedByAnotherCompileOfTheSameCodeAndByExplainButOnlyInItsRange) {
    Func first = pipeline(within(64));
    Tuning tuning = tuned(first);
    TunedLaunch &choice = tuning.launches.at(0);
    std::tie(choice.slots, choice.shared_limit, choice.threads) = std::tuple(3, 1, 32);
    use_tuning(tuning);
    const auto launch_of = [&](Func &out) {
        EXPECT_TRUE(computes(out, expected, gpu()));
        const test::GpuLaunch launch = gpu_log().launches.back();
        const LaunchPlan plan = explain(out, gpu(), Device::query(gpu())).launches.at(0);
        EXPECT_EQ(std::tuple(plan.slots > 0 ? plan.slots : plan.blocks, plan.threads, plan.shared_bytes),
                  std::tuple(launch.blocks, launch.threads, launch.shared_bytes));
        return std::tuple(launch.blocks, launch.threads, plan.tuned);
    };
    Func second = pipeline(within(64));
    const std::string words = "32 threads, up to 1 bytes of shared memory, 3 slots";
    EXPECT_EQ(launch_of(second), std::tuple(3, 32, words));
    EXPECT_THAT(explain(second, gpu(), Device::query(gpu())).table(), HasSubstr("It was tuned to " + words));

    Options options = within(64);
    options.max_slots = 2;
    Func capped = pipeline(options);
    EXPECT_EQ(launch_of(capped), std::tuple(2, 32, words));

    reach.set(8);
    Func smaller = pipeline(within(64));
    EXPECT_EQ(launch_of(smaller), std::tuple(12, 64, ""));
}

TEST_F(Tune, ThatIsForOtherCodeOrAnotherDeviceIsIgnoredWithOneWarning) {
    Func out = pipeline(within(32), global);
    Tuning tuning = tuned(out);
    tuning.launches.at(0).slots = 1;
    const auto warnings_from = [&](Func &run) {
        use_tuning(tuning);
        CaptureStderr();
        EXPECT_TRUE(computes(run, expected, gpu()) && computes(run, expected, gpu()));
        return GetCapturedStderr();
    };
    EXPECT_EQ(warnings_from(out), "");
    EXPECT_EQ(gpu_log().launches.back().blocks, 1);
    Func changed = pipeline(within(32), global, 4);
    EXPECT_EQ(warnings_from(changed),
              "Warning: Spillway: the tuning for tuned.s0 is ignored, since it is for other code. Tune it again.\n");
    out = pipeline(within(32), global);
    tuning.launches.at(0).device = "another";
    EXPECT_THAT(warnings_from(out), HasSubstr("for another device"));
}

TEST_F(Tune, TakesTheUsualChoicesWhereOthersWouldBeOverTheBudget) {
    Options options = within(32);
    Func unbounded = pipeline(options);
    Tuning spilling = tuned(unbounded);
    spilling.launches.at(0).shared_limit = 1;
    options.max_pool_bytes = 4096;
    Func out = pipeline(options);
    EXPECT_EQ(tuned(out).launches.at(0).choices(), "the usual choices");
    use_tuning(spilling);
    watch_gpu();
    EXPECT_TRUE(computes(out, expected, gpu()));
    EXPECT_EQ(gpu_log().launches.size(), 1U);
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Tune, LeavesOutThreadsWhoseScratchWouldNotFit) {
    for (const Halide::MemoryType memory : {global, Halide::MemoryType::GPUShared}) {
        Func f;
        Func out;
        f(z, x) = z * x;
        out(x) = f(x % 8, x) + f((x + 3) % 8, x);
        expected = reference(out, {1156 * 8});
        out.gpu_tile(x, xo, xi, 1156);
        f.compute_at(out, xi).bound(z, 0, 8).store_in(memory);
        Options options{0, 14000, 14000};
        enable(out, options);
        if (!computes(out, expected, gpu())) {
            GTEST_SKIP() << "this device runs the block as it was scheduled, which is over those limits";
        }
        EXPECT_LE(tuned(out).launches.at(0).threads, 256);
    }
}

TEST_F(Tune, OfACallThatFailsChangesNothing) {
    Func out = pipeline(within(32), global);
    int calls = 0;
    EXPECT_THAT([&] { tune([&] { return computes(out, expected, gpu()) && ++calls < 2 ? 0 : 7; }); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr("failed with 7")));
    EXPECT_TRUE(current_tuning().launches.empty());
    EXPECT_EQ(tune([] { return 0; }).table(), "No launch had a choice to tune.\n");
}

TEST_F(Tune, CoversParallelLoops) {
    Func f("f");
    Func out("rows");
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x + 1, y);
    expected = reference(out, {64, 64});
    f.compute_at(out.parallel(y).set_estimates({{0, 64}, {0, 64}}), y).store_in(global);
    enable(out);
    Tuning tuning = tuned(out, cpu());
    tuning.launches.at(0).slots = 7;
    use_tuning(tuning);
    EXPECT_TRUE(computes(out, expected, cpu()));
    const LaunchPlan plan = explain(out, cpu(), Device::query(cpu())).launches.at(0);
    EXPECT_EQ(plan.slots, 7);
    EXPECT_EQ(release_pools(), plan.pool_bytes);
}

}  // namespace
}  // namespace spillway::test
