#include <nlohmann/json.hpp>

#include "support/halide_test.h"
#include "workloads/pipelines.h"

namespace spillway::test {
namespace {

using testing::ElementsAre;
using testing::Not;
using workloads::Schedule;

class Explain : public OnGpu {
protected:
    /** Three stages in a row, the first named by the caller, and a thread's scratch. */
    void define(const std::string &first_name) {
        const RDom tap(0, 50);
        Func first(first_name);
        Func second("second");
        Func third("third");
        Func scratch("scratch");
        first(x) = x * x;
        second(x) = first(x) + first(x + reach);
        third(x) = second(x) + second(x + 1);
        scratch(x, y) = third(y) + x;
        out(x) = sum(scratch(tap, x));
        out.gpu_tile(x, xo, xi, 32).set_estimate(x, 0, 3200);
        for (Func stage : {first, second, third}) {
            stage.compute_at(out, xo).store_in(global).split(x, x, xt, 32, guard).gpu_threads(xt);
        }
        second.store_in(Halide::MemoryType::Auto);
        scratch.compute_at(out, xi);
    }

    static FuncPlan find(const LaunchPlan &launch, const std::string &prefix) {
        const auto func = std::find_if(launch.funcs.begin(), launch.funcs.end(),
                                       [&](const FuncPlan &each) { return Internal::starts_with(each.func, prefix); });
        return func != launch.funcs.end() ? *func : FuncPlan();
    }

    Param<int> reach{"reach", 95};
    Func out{"out"};
};

TEST_F(Explain, SaysWhereEachFuncLivesAndWhy) {
    define("first");
    const MemoryPlan plan = explain(out, cuda(), Device());
    ASSERT_EQ(plan.launches.size(), 1U);
    const LaunchPlan &launch = plan.launches.front();
    EXPECT_EQ(launch.blocks, 100);
    EXPECT_EQ(launch.shared_bytes, 33 * 4);
    EXPECT_EQ(launch.slot_bytes, 128 * 4 + 32 * 50 * 4);
    EXPECT_EQ(launch.pool_bytes, 100 * launch.slot_bytes);
    EXPECT_EQ(launch.heap_bytes, 100 * (128 + 33 + 32 * 50) * 4);

    const FuncPlan first = find(launch, "first");
    EXPECT_EQ(first.bytes, 128 * 4);
    EXPECT_EQ(std::pair(first.first_step, first.last_step), std::pair(0, 1));
    EXPECT_THAT(first.shares_with, ElementsAre(HasSubstr("third")));
    EXPECT_THAT(first.reason, HasSubstr("Global"));
    EXPECT_EQ(find(launch, "second").space, FuncPlan::Space::Shared);
    EXPECT_EQ(find(launch, "scratch").owner, FuncPlan::Owner::Thread);
    EXPECT_EQ(find(launch, "scratch").interleave, 1);
    EXPECT_EQ(find(launch, "sum").space, FuncPlan::Space::Registers);
}

TEST_F(Explain, FollowsTheDeviceAndTheOptions) {
    define("first");
    Device small;
    small.compute_units = 2;
    small.threads_per_unit = 64;
    small.shared_per_block = 100;
    reach.set_estimate(1000);
    Func budgeted = out;
    Options options;
    options.max_pool_bytes = 5000;
    enable(budgeted, options);
    EXPECT_THAT(explain(budgeted, opencl(), small).launches.front().problem, HasSubstr("budget"));

    options = {};
    options.shared_limit = 100;
    enable(out, options);
    const LaunchPlan launch = explain(out, opencl(), small).launches.front();
    EXPECT_EQ(launch.slots, 4);
    EXPECT_THAT(find(launch, "second").reason, HasSubstr("spilled"));
    EXPECT_EQ(find(launch, "first").bytes, 33 * 128);
}

TEST_F(Explain, AsksForTheEstimatesThatItLacks) {
    reach = Param<int>("unset");
    define("first");
    EXPECT_THAT(error_of([&] { explain(out, cuda(), Device()); }),
                AllOf(HasSubstr("unset"), HasSubstr("set_estimate")));
}

TEST_F(Explain, CountsTheSharedMemoryThatHalidePlacesBesideLanes) {
    Func tall("tall");
    tall(x, y) = x + y;
    out(x, y) = tall(x, y) + tall(x, y + reach);
    out.bound(x, 0, 32).gpu_blocks(y).gpu_lanes(x).set_estimates({{0, 32}, {0, 64}});
    tall.compute_at(out, y).gpu_lanes(x);
    LaunchPlan launch = explain(out, cuda(), Device()).launches.at(0);
    EXPECT_EQ(launch.shared_bytes, 96 * 32 * 4);
    EXPECT_EQ(launch.problem, "");

    reach.set(2047);
    const MemoryPlan plan = explain(out, cuda(), Device());
    launch = plan.launches.at(0);
    EXPECT_EQ(launch.shared_bytes, 256 << 10);
    EXPECT_THAT(launch.problem, HasSubstr("does not fit"));
    EXPECT_THAT(plan.table(), testing::ContainsRegex("Halide places tall.*gpu_lanes"));
    EXPECT_EQ(nlohmann::json::parse(plan.json())["launches"][0]["left_to_halide"][0]["func"], tall.name());
}

TEST_F(Explain, KeepsNamesAsText) {
    const std::string name = "<b>&\"caf\u00e9\"\\\n";
    define(name + "\xFF");
    const MemoryPlan plan = explain(out, cuda(), Device());
    const nlohmann::json launch = nlohmann::json::parse(plan.json())["launches"][0];
    EXPECT_THAT(launch["funcs"][0]["func"].get<std::string>(), testing::StartsWith(name + "\uFFFD"));
    EXPECT_EQ(launch["pool_bytes"], plan.launches.front().pool_bytes);
    EXPECT_THAT(plan.svg(),
                AllOf(HasSubstr("&#60;b&#62;&#38;&#34;caf\u00e9"), Not(HasSubstr("<b>")), Not(HasSubstr("\xFF"))));
    EXPECT_THAT(plan.table(), HasSubstr("<b>&\"caf\u00e9\"\\\uFFFD\uFFFD"));
    EXPECT_THAT(error_of([&] { plan.write("/no/such/folder/plan"); }), HasSubstr("/no/such/folder/plan.txt"));
}

TEST_F(Explain, GivesTheBytesThatTheDriverSees) {
    const ImageParam words = random_input(UInt(32), {8, 8});
    const ImageParam bytes = random_input(UInt(8), {8, 8});
    const Device device = Device::query(gpu());
    for (const Halide::MemoryType memory : {global, Halide::MemoryType::Auto}) {
        const Schedule fused{Schedule::Fused, memory};
        for (Func pipeline : {workloads::stencil_chain(BoundaryConditions::repeat_edge(words), 4, 8, fused),
                              workloads::box_blur(BoundaryConditions::repeat_edge(words), reach, fused),
                              workloads::median(BoundaryConditions::repeat_edge(bytes), fused)}) {
            SCOPED_TRACE(pipeline.name());
            Options options;
            options.shared_limit = 48 << 10;
            enable(pipeline, options);
            pipeline.set_estimates({{0, 1000}, {0, 700}});
            const LaunchPlan plan = explain(pipeline, gpu(), device).launches.front();

            release_pools();
            watch_gpu({true});
            Buffer<> output(pipeline.type(), 1000, 700);
            pipeline.realize(output, gpu());
            const int64_t with_pool = gpu_log().live_bytes;
            release_pools();
            EXPECT_EQ(plan.pool_bytes, with_pool - gpu_log().live_bytes);
            EXPECT_EQ(plan.shared_bytes, gpu_log().launches.back().shared_bytes);
            EXPECT_EQ(plan.slots > 0 ? plan.slots : plan.blocks, gpu_log().launches.back().blocks);
            EXPECT_FALSE(plan.is_measured);
        }
    }
}

TEST_F(Explain, CoversParallelLoopsAndTheSpecializationThatRuns) {
    Param<bool> on_gpu("on_gpu", false);
    Func f("f");
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x + reach, y);
    out.set_estimates({{0, 64}, {0, 3}}).split(x, xo, xi, 32);
    out.specialize(on_gpu).gpu_blocks(xo, y);
    out.parallel(y).parallel(xo);
    f.compute_at(out, xo).store_in(global);
    enable(out, with_slots(6));
    const MemoryPlan plan = explain(out, gpu(), Device());
    ASSERT_EQ(plan.launches.size(), 1U);
    EXPECT_EQ(plan.launches.front().api, DeviceAPI::Host);
    out.realize({64, 3}, gpu());
    EXPECT_EQ(plan.launches.front().pool_bytes, release_pools());
}

}  // namespace
}  // namespace spillway::test
