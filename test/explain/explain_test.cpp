#include <nlohmann/json.hpp>

#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using testing::ElementsAre;
using testing::Not;
using workloads::PipelineSchedule;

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
        scratch.compute_at(out, xi).store_in(global);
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

TEST_F(Explain, ListsEveryFuncOfAKernel) {
    using Memory = Halide::MemoryType;
    const Param<int> taps("taps", 3);
    const std::vector<std::tuple<std::string, Memory, Expr, std::string>> kinds = {
        {"on_stack", Memory::Stack, 10, "of fixed size"},
        {"small", Memory::Auto, 100, "of fixed size"},
        {"large", Memory::Auto, 2000, "too large for a thread's"},
        {"varying", Memory::Auto, taps, "of run-time size"},
        {"heaped", Memory::Heap, 10, "scheduled in Heap, and adopted"}};
    Expr total = 0;
    std::vector<Func> funcs;
    for (const auto &[name, memory, length, reason] : kinds) {
        const RDom tap(0, length);
        funcs.emplace_back(name)(x, y) = Tuple(x + y, x - y);
        total += sum(funcs.back()(tap, x)[0] * funcs.back()(tap, x)[1]);
        funcs.back().store_in(memory);
    }
    out(x) = total;
    out.gpu_tile(x, xo, xi, 32).set_estimate(x, 0, 3200);
    for (Func &func : funcs) {
        func.compute_at(out, xi);
    }
    const std::vector<LeftToHalide> left = explain(out, cuda(), Device()).launches.at(0).left_to_halide;
    ASSERT_EQ(left.size(), 1U);
    EXPECT_EQ(std::pair(left[0].func, left[0].reason), std::pair(funcs.back().name(), std::string("it is in Heap")));

    Options adopting;
    adopting.adopt_heap = true;
    enable(out, adopting);
    const LaunchPlan launch = explain(out, cuda(), Device()).launches.at(0);
    for (const auto &[name, memory, length, reason] : kinds) {
        EXPECT_THAT(find(launch, name).reason, HasSubstr(reason));
    }
    EXPECT_EQ(find(launch, "on_stack").bytes, 2 * 10 * 4);
}

TEST_F(Explain, BlamesSizeOrAccessesForASpill) {
    Func hot("hot");
    Func cold("cold");
    const RDom tap(0, 100);
    hot(x) = x;
    cold(x) = x * x;
    out(x) = sum(hot(x + tap)) + cold(x) + cold(x + reach);
    out.gpu_tile(x, xo, xi, 32).set_estimate(x, 0, 32000);
    for (Func stage : {hot, cold}) {
        stage.compute_at(out, xo).split(x, x, xt, 32, guard).gpu_threads(xt);
    }
    Options options;
    options.shared_limit = 1000;
    enable(out, options);
    EXPECT_THAT(find(explain(out, cuda(), Device()).launches.at(0), "cold").reason, HasSubstr("few accesses"));
    reach.set(500);
    EXPECT_THAT(find(explain(out, cuda(), Device()).launches.at(0), "cold").reason, HasSubstr("larger than shared"));
}

TEST_F(Explain, GivesTheRootsBytesUnderSplitsAndFuses) {
    Func stage("stage");
    Func staged("staged");
    staged(x, y) = x * y;
    stage(x, y, z) = staged(x, y) + z;
    out(x, y) = stage(x - 1, y, 0) + stage(x + 1, y, 6);
    out.tile(x, y, xo, yo, x, y, 64, 32)
        .gpu_blocks(xo, yo)
        .fuse(x, y, xt)
        .split(xt, xt, xi, 256, guard)
        .gpu_threads(xi);
    stage.compute_at(out, xo).split(y, y, yi, 8, TailStrategy::RoundUp).reorder(yi, x, y).unroll(yi);
    stage.fuse(x, y, xt).fuse(xt, z, xt).split(xt, xt, xi, 256, guard).gpu_threads(xi);
    staged.compute_at(stage, yi);
    out.set_estimates({{0, 3840}, {0, 2160}});
    EXPECT_EQ(explain(out, cuda(), Device()).peak_bytes_at_root, int64_t{3842} * 2160 * 7 * 4);
}

TEST_F(Explain, GivesTheRootsBytesWhereAFusedFuncIsComputedWithAnother) {
    Func stage("stage");
    Func first("first");
    Func second("second");
    stage(x, y) = x + y;
    first(x, y) = stage(x, y) + stage(x + 1, y);
    second(x, y) = x * y;
    out(x, y) = first(x, y) + second(x, y);
    first.compute_root().split(y, yo, yi, 8).gpu_blocks(yo).fuse(x, yi, z).gpu_threads(z);
    second.compute_root().split(y, yo, yi, 8).gpu_blocks(yo).gpu_threads(yi).compute_with(first, yo);
    stage.compute_at(first, yo);
    out.set_estimates({{0, 64}, {0, 64}});
    EXPECT_EQ(explain(out, cuda(), Device()).peak_bytes_at_root, (65 + 64 + 64) * 64 * 4);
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
    options.shared_limit = 100;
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

TEST_F(Explain, NamesTheEstimatesThatItLacks) {
    reach = Param<int>("unset");
    define("first");
    const MemoryPlan plan = explain(out, cuda(), Device());
    EXPECT_THAT(plan.missing, ElementsAre("unset"));
    EXPECT_THAT(plan.table(), AllOf(HasSubstr("unset"), HasSubstr("set_estimate"), Not(HasSubstr("-1"))));
    EXPECT_THAT(plan.svg(), HasSubstr("unknown"));
    const nlohmann::json json = nlohmann::json::parse(plan.json());
    EXPECT_EQ(json["launches"][0]["blocks"], 100);
    EXPECT_EQ(json["launches"][0]["pool_bytes"], MemoryPlan::unknown);
    EXPECT_EQ(json["launches"][0]["missing"][0], "unset");
    EXPECT_EQ(json["peak_bytes"], MemoryPlan::unknown);
}

TEST_F(Explain, NeedsNoEstimateOfWhatIsKnown) {
    const ImageParam input(Int(32), 1, "input");
    Func f("f");
    f(x) = input(x);
    out(x) = f(x) + f(x + 32);
    out.gpu_tile(x, xo, xi, 32);
    f.compute_at(out, xo).store_in(global).gpu_threads(x);
    Func open = out;
    const MemoryPlan without_size = explain(open, cuda(), Device());
    EXPECT_THAT(without_size.missing, ElementsAre(out.name()));
    EXPECT_EQ(without_size.launches.at(0).blocks, MemoryPlan::unknown);
    EXPECT_EQ(without_size.launches.at(0).slot_bytes, 64 * 4);
    EXPECT_EQ(without_size.peak_bytes, 132 * 32 * 64 * 4);
    EXPECT_EQ(without_size.peak_bytes_in_heap, MemoryPlan::unknown);

    const MemoryPlan plan = explain(out.bound(x, 0, 320), cuda(), Device());
    EXPECT_THAT(plan.missing, ElementsAre());
    EXPECT_EQ(plan.peak_bytes, 10 * 64 * 4);
    EXPECT_EQ(plan.peak_bytes_at_root, (320 + 32) * 4);
}

TEST_F(Explain, GivesThePeaksThatTheDriverSees) {
    const auto build = [&](const std::optional<Halide::MemoryType> &memory) {
        Func early("early");
        Func base("base");
        Func wide("wide");
        Func narrow("narrow");
        Func result("result");
        early(x, y) = cast<uint8_t>(x + y);
        base(x, y) = early(x, y) * 3;
        wide(x, y) = cast<int>(base(x, y) + base(x + 8, y));
        narrow(x, y) = cast<int16_t>(wide(x, y) + wide(x + 16, y + 16));
        result(x, y) = narrow(x, y) + narrow(x + 16, y) + base(x, y);
        for (Func stage : {early, base, wide, narrow, result}) {
            const bool is_fused = memory && (stage.name() == wide.name() || stage.name() == narrow.name());
            is_fused
                ? stage.compute_at(result, xo).store_in(*memory).tile(x, y, xt, yt, 16, 16, guard).gpu_threads(xt, yt)
                : stage.compute_root().gpu_tile(x, y, xo, yo, xi, yi, 16, 16, guard);
        }
        return result;
    };
    const auto peak_of = [&](Func pipeline) {
        Buffer<> output(pipeline.type(), 512, 256);
        output.device_malloc(gpu());
        watch_gpu({true});
        pipeline.realize(output, gpu());
        return gpu_log().peak_bytes;
    };
    Func pooled = build(global);
    enable(pooled, with_slots(64));
    const MemoryPlan plan = explain(pooled.set_estimates({{0, 512}, {0, 256}}), gpu(), Device::query(gpu()));
    // The pool stays cached, and is there from the start of a second call.
    const int64_t with_pool = peak_of(pooled);
    EXPECT_EQ(plan.peak_bytes, peak_of(pooled) + plan.launches.back().pool_bytes);
    EXPECT_LE(with_pool, plan.peak_bytes);
    EXPECT_EQ(plan.peak_bytes_at_root, peak_of(build(std::nullopt)));
    EXPECT_EQ(plan.peak_bytes_in_heap, peak_of(build(Halide::MemoryType::Heap)));
    EXPECT_THAT(plan.table(), HasSubstr("at the root"));
}

TEST_F(Explain, GivesThePeakOfABufferThatGrowsAlongALoop) {
    Func f("f");
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x + 1000 * y, y);
    f.compute_at(out, y).store_in(Halide::MemoryType::Heap);
    EXPECT_EQ(explain(out.set_estimates({{0, 1}, {0, 12}}), cpu(), Device()).peak_bytes, 11001 * 4);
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
        const PipelineSchedule fused{PipelineSchedule::Fused, memory};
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
            const int64_t counter = plan.slots > 1 && plan.slots < plan.blocks ? counter_bytes(plan.slots) : 0;
            EXPECT_EQ(plan.pool_bytes + counter, with_pool - gpu_log().live_bytes);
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
