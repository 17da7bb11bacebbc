// The pool in CPU parallel loops.

#include <atomic>

#include "support/halide_test.h"

/** An extern stage that sums a window whose width follows the row. */
extern "C" HALIDE_EXPORT_SYMBOL int spillway_test_window(halide_buffer_t *in, halide_buffer_t *out) {
    const int last_row = out->dim[1].min + out->dim[1].extent - 1;
    if (in->is_bounds_query()) {
        in->dim[0] = {out->dim[0].min, out->dim[0].extent + 100 * last_row, 1};
        in->dim[1] = {out->dim[1].min, out->dim[1].extent, in->dim[0].extent};
    } else if (!out->is_bounds_query()) {
        const Halide::Runtime::Buffer<int> input(*in);
        Halide::Runtime::Buffer<int> output(*out);
        output.for_each_element([&](int x, int y) { output(x, y) = input(x, y) + input(x + 100 * y, y); });
    }
    return 0;
}

namespace spillway::test {
namespace {

class Tasks : public OnCpu {
protected:
    void two_stages() {
        f(x, y) = x * x + 3 * y;
        g(x, y) = f(x - 1, y) + f(x + 1, y + 1);
        out(x, y) = g(x, y - 1) - g(x + 2, y + 1);
        expected = reference(out, {300, 41});
        out.tile(x, y, xo, yo, xi, yi, 64, 4, guard).parallel(yo);
    }

    /** At several slot counts, and with a pool that was really used. */
    void expect_right(const Target &target = cpu()) {
        for (const int slots : {1, 3, 0}) {
            EXPECT_TRUE(pooled_computes(out, expected, target, with_slots(slots))) << slots << " slots";
            EXPECT_GT(release_pools(), 0);
        }
    }

    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

TEST_F(Tasks, MallocNothing) {
    static std::atomic<int> mallocs;
    two_stages();
    f.compute_at(out, yo);
    g.compute_at(out, yo);
    out.jit_handlers().custom_malloc = [](JITUserContext *, size_t bytes) {
        mallocs++;
        return std::aligned_alloc(128, (bytes + 127) / 128 * 128);
    };
    out.jit_handlers().custom_free = [](JITUserContext *, void *memory) { std::free(memory); };
    mallocs = 0;
    ASSERT_TRUE(computes(out, expected, cpu()));
    EXPECT_EQ(mallocs, 2 * 11);

    mallocs = 0;
    f.store_in(global);
    g.store_in(global);
    expect_right();
    EXPECT_EQ(mallocs, 0);
}

TEST_F(Tasks, TheRaceThatHalideRefusesRunsInRegionsOfItsOwn) {
    f(x) = x * x;
    out(x) = f(x - 1) + f(x + 1);
    expected = reference(out, {1000});
    out.parallel(x);
    f.store_root().allow_race_conditions().compute_at(out, x);
    EXPECT_THAT(error_of([&] { out.compile_jit(cpu()); }), HasSubstr("race condition"));
    expect_right();
}

TEST_F(Tasks, StorageMovedInsideTheTaskStillSlides) {
    two_stages();
    f.store_root().compute_at(out, yi).store_in(global);
    g.store_at(out, yo).compute_at(out, yi).store_in(global).vectorize(x, 8, guard);
    expect_right();
}

TEST_F(Tasks, StagesThatAreNeverLiveTogetherShareSpace) {
    std::vector<Func> stages = {f};
    f(x, y) = x + y;
    for (int i = 0; i < 5; i++) {
        Func next;
        const Expr total = stages.back()(x, y) + stages.back()(255 - x, y) * 3;
        next(x, y) = i % 2 == 0 ? cast<float>(total % 100) : cast<int>(total);
        stages.push_back(next);
    }
    out(x, y) = stages.back()(x, y);
    expected = reference(out, {256, 9});
    out.bound(x, 0, 256).parallel(y);
    for (Func &stage : stages) {
        stage.compute_at(out, y).store_in(global).vectorize(x, 8);
    }
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
    EXPECT_EQ(release_pools(), 3 * 2 * 256 * 4);
}

TEST_F(Tasks, NestedParallelLoops) {
    two_stages();
    out.parallel(xo).parallel(yi);
    f.compute_at(out, yo).store_in(global).parallel(y);
    g.compute_at(out, yi).store_in(global);
    expect_right();
    EXPECT_TRUE(pooled_computes(out, expected, cpu(), with_slots(100)));
}

TEST_F(Tasks, NestedLoopsGiveUpSlotsToKeepTheBudget) {
    two_stages();
    out.parallel(xo);
    g.compute_at(out, xo).store_in(global);
    Options options = with_slots(100);
    options.max_pool_bytes = 2000;
    EXPECT_TRUE(pooled_computes(out, expected, cpu(), options));
    EXPECT_LE(release_pools(), 2000);
}

TEST_F(Tasks, AnAsyncProducerInsideATask) {
    two_stages();
    f.compute_at(g, y).store_in(global);
    g.store_at(out, xo).compute_at(out, yi).store_in(global).async();
    expect_right();
}

TEST_F(Tasks, ARingBuffer) {
    two_stages();
    g.hoist_storage(out, yo).compute_at(out, xo).ring_buffer(2).store_in(global).async();
    expect_right();
}

TEST_F(Tasks, AsyncStagesDivideTheBudget) {
    Func h("h");
    f(x, y) = x + y;
    g(x, y) = f(x, y) * f(x + 1, y);
    h(x, y) = x - y;
    out(x, y) = g(x, y) + h(x, y) + h(x + 1, y);
    expected = reference(out, {255, 20});
    g.compute_root().parallel(y).async();
    f.compute_at(g, y).store_in(global);
    h.compute_at(out.parallel(y), y).store_in(global);
    Options options = with_slots(8);
    options.max_pool_bytes = int64_t{4} * 1024;
    EXPECT_TRUE(pooled_computes(out, expected, cpu(), options));
    EXPECT_LE(release_pools(), options.max_pool_bytes);
}

TEST_F(Tasks, AnExternStageSetsTheSize) {
    f(x, y) = x * 3 + y;
    g.define_extern("spillway_test_window", {f}, Int(32), {x, y});
    out(x, y) = g(x, y) + 1;
    expected = lambda(x, y, f(x, y) + f(x + 100 * y, y) + 1).realize({28, 10}, cpu());
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    g.compute_at(out, y).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
    EXPECT_EQ(release_pools(), 3 * ((28 + 900) * 4 + 128));
}

TEST_F(Tasks, SizesFromLoadedData) {
    const ImageParam radius = random_input(Int(32), {1}, 1000);
    f(x, y) = x * 3 + y;
    out(x, y) = f(x - radius(0), y) * f(x + radius(0) + y, y);
    expected = reference(out, {8, 30});
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    const int64_t longest = 8 + 2 * Buffer<int>(radius.get())(0) + 29;
    EXPECT_TRUE(pooled_computes(out, expected, cpu(), with_slots(1)));
    EXPECT_EQ(release_pools(), (longest * 4 + 127) / 128 * 128);
}

TEST_F(Tasks, TuplesWithAnAtomicUpdateUnderAMutex) {
    const RDom item(0, 200);
    f(x, y) = {0, cast<int64_t>(0)};
    f(item % 5, y) = {f(item % 5, y)[0] + cast<int>(f(item % 5, y)[1] * 0) + item, f(item % 5, y)[1] + y};
    out(x, y) = f(x, y)[0] + f(x, y)[1];
    expected = reference(out, {5, 9});
    out.parallel(y);
    f.compute_at(out, y).store_in(global).update().atomic(true).parallel(item);
    expect_right();
}

TEST_F(Tasks, StridedLoadsKeepTheirPadding) {
    f(x, y) = cast<uint8_t>(x + y);
    out(x, y) = f(2 * x, y);
    expected = reference(out, {64, 9});
    out.bound(x, 0, 64).parallel(y).vectorize(x, 32);
    f.compute_at(out, y).store_in(global);
    expect_right();
}

TEST_F(Tasks, ASliceBeyond32BitIndicesIsAnError) {
    const Param<int> side("side", 50000);
    f(x, y) = cast<uint8_t>(x + y);
    out(x, y) = f(x, y) + f(x + side, y + side);
    f.compute_at(out.parallel(y), y).store_in(global);
    EXPECT_THAT(pooled_computes(out, Buffer<uint8_t>(4, 4), cpu()).message(),
                AllOf(HasSubstr(f.name()), HasSubstr("2^31")));
}

TEST_F(Tasks, AQueryNeitherCachesNorChecksWhatItDidNotCompute) {
    Func table("table");
    Func total("total");
    Func checked("checked");
    table(x) = x * x + 1;
    total() = sum(table(RDom(0, 64)));
    checked() = require(total() > 0, total(), "is not positive");
    f(x, y) = table(x) + y + checked();
    out(x, y) = f(x, y) + f(x + 1, y);
    expected = reference(out, {63, 8});
    table.compute_root().memoize();
    total.compute_root();
    checked.compute_root();
    f.compute_at(out.parallel(y), y).store_in(global);
    enable(out);
    const Callable pipeline = out.compile_to_callable({}, cpu());
    Buffer<int> result(63, 8);
    Workspace workspace;
    EXPECT_EQ(query_workspace(workspace, [&] { return pipeline(result); }), 0);
    EXPECT_GT(workspace.host_bytes, 0);
    EXPECT_EQ(pipeline(result), 0);
    EXPECT_TRUE(same_values(result, expected));
}

TEST_F(Tasks, EmptyOutputs) {
    two_stages();
    f.compute_at(out, yo).store_in(global);
    EXPECT_TRUE(pooled_computes(out, make_buffer(Int(32), {0, 5}), cpu()));
    EXPECT_TRUE(pooled_computes(out, make_buffer(Int(32), {5, 0}), cpu()));
}

TEST_F(Tasks, TheProfiler) {
    static std::string report;
    two_stages();
    f.compute_at(out, yo).store_in(global);
    out.jit_handlers().custom_print = [](JITUserContext *, const char *text) { report += text; };
    expect_right(cpu().with_feature(Target::Profile));
    EXPECT_THAT(report, HasSubstr(f.name() + ":"));
}

TEST_F(Tasks, TheProfilerCountsOnlyWhatHalideAllocates) {
    static std::string report;
    two_stages();
    out.jit_handlers().custom_print = [](JITUserContext *, const char *text) { report += text; };
    const auto profile = [&](Halide::MemoryType memory) {
        f.compute_at(out, yo).store_in(memory);  // of run-time size
        g.compute_at(out, xi).store_in(memory);  // of fixed size
        report.clear();
        EXPECT_TRUE(pooled_computes(out, expected, cpu().with_feature(Target::Profile)));
        return report;
    };
    EXPECT_THAT(profile(Halide::MemoryType::Auto), AllOf(HasSubstr("heap allocations: 11 "), HasSubstr("stack:")));
    EXPECT_THAT(profile(global), AllOf(HasSubstr("heap allocations: 0 "), testing::Not(HasSubstr("stack:"))));
}

}  // namespace
}  // namespace spillway::test
