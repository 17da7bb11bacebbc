// Schedules that stock Halide accepts are right once enabled, with no store_in and with Global.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class StockSchedule : public OnGpu {
protected:
    void expect_right_wherever_stored(const std::vector<Func> &funcs, const Target &target = gpu()) {
        for (const Memory memory : {Memory::Auto, global}) {
            for (Func func : funcs) {
                func.store_in(memory);
            }
            EXPECT_TRUE(pooled_computes(out, expected, target, Options())) << memory;
            EXPECT_TRUE(memory != global || release_pools() > 0);
        }
    }

    /** A thread's f has a size that varies along loops whose bounds Halide names parts of. */
    void define_shrinking_stencils(const Expr &on_gpu = Expr()) {
        f(x, y) = x + y;
        g(x, y) = f(x / 2, y / 2) + f(x, y);
        out(x, y) = g(2 * x, 2 * y) + g(x, y);
        expected = reference(out, {8, 8});
        const auto in_kernel = [&](Func func) { return on_gpu.defined() ? func.specialize(on_gpu) : Stage(func); };
        in_kernel(out.split(x, xo, xi, 4).reorder(xi, y, xo)).gpu_blocks(xo).gpu_threads(xi);
        in_kernel(g.compute_at(out, y).reorder(y, x)).gpu_threads(x);
        f.compute_at(g, y);
    }

    /** Each row of threads shares an f, and the last block has only one of its three rows. */
    void define_guarded_rows() {
        f(x, y) = x * 3 + y * 1000;
        out(x, y) = f(x, y) + f(x + 2, y);
        expected = reference(out, {38, 7});
        out.tile(x, y, xo, yo, xi, yi, 16, 3, guard).split(xi, xi, xt, 2, guard).gpu_blocks(xo, yo).gpu_threads(xi, yi);
        f.compute_at(out, yi).split(x, xo, xi, 4, guard).gpu_threads(xi);
    }

    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

TEST_F(StockSchedule, ASumAndThenABias) {
    const RDom tap(0, 4);
    f(x) = x;
    out(x) = 0;
    out(x) += f(x + tap);
    out(x) += 5;
    expected = reference(out, {16});
    for (Stage stage : {Stage(out), out.update(0), out.update(1)}) {
        stage.gpu_tile(x, xo, xi, 8);
    }
    f.compute_at(out, tap);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, AThreadsFuncInsideAnotherBeforeALaterStage) {
    f(x) = x;
    g(x) = f(x) * 2;
    out(x) = g(x);
    out(x) += 1;
    expected = reference(out, {16});
    out.gpu_tile(x, xi, 4).update().gpu_tile(x, xi, 4);
    g.compute_at(out, xi);
    f.compute_at(g, x);
    expect_right_wherever_stored({f, g});
}

TEST_F(StockSchedule, ASpecializationThatDoesNotReadTheFunc) {
    const Param<bool> bypass("bypass", false);
    f(x) = x * x;
    out(x) = select(bypass, x, f(x) + f(x + 1));
    expected = reference(out, {32});
    out.split(x, x, xt, 2).gpu_tile(x, xo, xi, 8).specialize(!bypass);
    f.compute_at(out, xt);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, HoistingToALoopThatALaterStageHasToo) {
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x + 1, y);
    out(x, y) += 5;
    expected = reference(out, {16, 4});
    out.parallel(y).update().parallel(y);
    f.compute_at(out, x).store_in(global);
    for (const LoopLevel &level : {LoopLevel::root(), LoopLevel(out, y)}) {
        f.hoist_storage(level);
        EXPECT_TRUE(pooled_computes(out, expected, cpu()));
        EXPECT_GT(release_pools(), 0);
    }
}

TEST_F(StockSchedule, AThreadsSizeThatVariesAlongASerialLoopOfTheBlock) {
    define_shrinking_stencils();
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, ARingBufferWhoseSizeVaries) {
    define_shrinking_stencils();
    f.hoist_storage(g, x).ring_buffer(2);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, ASizeThatVariesAndThatTheHostNeedsToo) {
    Param<bool> on_gpu;
    define_shrinking_stencils(on_gpu);
    const auto expect_right_on_both = [&] {
        for (const bool value : {false, true}) {
            on_gpu.set(value);
            EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options())) << value;
        }
    };
    expect_right_on_both();

    f.store_in(global);
    EXPECT_THAT(error_of([&] { enable(out); }), AllOf(HasSubstr("Func " + f.name()), HasSubstr("bound_extent")));
    f.bound_extent(x, 9).bound_extent(y, 2 * 8);
    expect_right_on_both();
    EXPECT_GT(release_pools(), 0);
}

/** Halide names the guarded row twice: once for the loop, and once to decide whether f is used. */
TEST_F(StockSchedule, ARowsSizeThatDependsOnWhetherItIsSkipped) {
    const ImageParam lengths = random_input(Int(32), {8}, 5);
    RDom tap(0, 4);
    tap.where(tap < lengths(clamp(y, 0, 7)));
    f(x, y) = x * 3 + y;
    out(x, y) = 0;
    out(x, y) += f(x + tap, y);
    expected = reference(out, {42, 20});
    for (Stage stage : {Stage(out), out.update()}) {
        stage.tile(x, y, xo, yo, xi, yi, 12, 8, guard)
            .split(yi, yt, yi, 2, guard)
            .split(xi, xi, xt, 3, guard)
            .unroll(xt);
        stage.gpu_blocks(xo).gpu_threads(xi, yi);
    }
    f.compute_at(out, yi).split(x, x, zi, 4, guard).vectorize(zi).split(x, z, x, 4, guard).gpu_threads(x);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, BarriersUnderAGuard) {
    define_guarded_rows();
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, NoBlockCanSkipABarrierOrBranchStraightAfterOne) {
    using namespace Internal;
    const auto barriers_in = [](const Stmt &s) {
        return count_nodes<Call>(s, [](const Call *op) { return op->is_intrinsic(Call::gpu_thread_barrier); });
    };
    define_guarded_rows();
    f.store_in(global);
    int barriers = 0;
    const Stmt pipeline = lowered(out, opencl());
    for (const For *kernel : kernels_of(pipeline)) {
        const Stmt body = kernel->body;
        barriers += barriers_in(body);
        EXPECT_EQ(count_nodes<IfThenElse>(body, [&](const IfThenElse *op) { return barriers_in(op) > 0; }), 0);
        EXPECT_EQ(count_nodes<For>(body,
                                   [&](const For *op) {
                                       const Select *extent = op->extent.as<Select>();
                                       return !is_gpu(op->for_type) && barriers_in(op) > 0 &&
                                              !is_positive_const(op->extent) &&
                                              (extent == nullptr || !is_const_one(extent->false_value));
                                   }),
                  0);
        const auto is_volatile = [](const Evaluate *op) {
            return op->value.as<Call>() != nullptr && op->value.as<Call>()->name.find("volatile") != std::string::npos;
        };
        EXPECT_EQ(count_nodes<Evaluate>(body, is_volatile), barriers_in(body));
    }
    EXPECT_GT(barriers, 0);
}

TEST_F(StockSchedule, ABlocksPrivateFuncThatThreadsShareMovesToSharedMemory) {
    f(x, y) = x + y * 100 + 1001;
    out(x, y) = f(x, y) + f(x + 1, y);
    expected = reference(out, {16, 4});
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 2);
    for (const Memory memory : {Memory::Register, Memory::Stack}) {
        f.store_in(memory).compute_at(out, xo);
        EXPECT_TRUE(pooled_computes(out, expected, gpu())) << "computed by one thread";
        EXPECT_EQ(gpu_log().launches.back().shared_bytes, 9 * 2 * 4);
    }
    f.gpu_threads(x).compute_at(out, yi);
    EXPECT_TRUE(pooled_computes(out, expected, gpu())) << "computed by a row of threads";
    f.gpu_threads(y).compute_at(out, xo).store_in(Memory::Register);
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
    Options no_room;
    no_room.shared_limit = 1;
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), no_room));
    EXPECT_GT(release_pools(), 0);
}

TEST_F(StockSchedule, ABlocksPrivateFuncThatThreadsDoNotShareStaysPrivate) {
    const RDom tap(0, 3);
    f(x, y) = 0;
    f(x, y) += x * tap + y;
    out(x, y) = f(x, y) * 2;
    expected = reference(out, {32, 4});
    out.tile(x, y, xo, yo, xi, yi, 16, 2).split(xi, xi, xt, 2).unroll(xt).gpu_blocks(xo, yo).gpu_threads(xi, yi);
    f.compute_at(out, xo).store_in(Memory::Register).split(x, x, xt, 2).vectorize(xt).gpu_threads(x, y);
    f.update().split(x, x, xt, 2).reorder(xt, x, y, tap).gpu_threads(x, y);
    Options options;
    for (const int threads : {0, 3}) {
        options.max_threads = threads;
        EXPECT_TRUE(pooled_computes(out, expected, gpu(), options));
        EXPECT_EQ(gpu_log().launches.back().shared_bytes, 0);
        EXPECT_EQ(release_pools(), 0);
    }
}

TEST_F(StockSchedule, SoDoesOneThatThreadsIndexThroughAFusedLoop) {
    f(x, y) = x * 5 + y;
    out(x, y) = f(x, y) * 2;
    expected = reference(out, {12, 8});
    out.tile(x, y, xo, yo, xi, yi, 6, 4).fuse(xi, yi, xt).gpu_blocks(xo, yo).gpu_threads(xt);
    f.compute_at(out, xo).store_in(Memory::Register).fuse(x, y, xt).gpu_threads(xt);
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
    EXPECT_EQ(gpu_log().launches.back().shared_bytes, 0);
}

TEST_F(StockSchedule, ARowsTupleOfRunTimeSizeThatEveryLaneComputes) {
    f(x, y) = Tuple(x + y, x * y);
    out(x, y) = f(x, y)[0] + f(x / 2 - 2, y + 2)[1];
    expected = reference(out, {40, 18});
    out.tile(x, y, xo, yo, xi, yi, 4, 3, guard).gpu_blocks(xo, yo).gpu_threads(yi).gpu_lanes(xi);
    f.compute_at(out, yi);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, GuardedVectors) {
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x + 1, y);
    expected = reference(out, {21, 7});
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 4, guard).vectorize(xi, 4, guard);
    f.compute_at(out, xo).gpu_threads(x, y);
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, OneValueBroadcastAtTwoWidths) {
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(8), {32, 4}));
    f(x, y) = input(x, y) + input(x / 2 - 2, y);
    out(x, y) = f(x, y) + f(x + 5, y);
    expected = reference(out, {24, 4});
    out.gpu_tile(x, y, xo, yo, xi, yi, 4, 2);
    f.compute_at(out, xi).vectorize(x, 4, TailStrategy::RoundUp).never_partition_all();
    expect_right_wherever_stored({f});
}

TEST_F(StockSchedule, VectorsOfSixteenUnderEachKindOfPredicate) {
    const ImageParam input = random_input(UInt(8), {64, 3});
    for (const TailStrategy tail : {guard, TailStrategy::Predicate, TailStrategy::PredicateStores}) {
        out = Func();
        out(x, y) = select(input(x, y) > 9, input(x, y), input(x + 1, y) / 2);
        expected = reference(out, {37, 3});
        out.vectorize(x, 16, tail).gpu_blocks(y).gpu_threads(x);
        EXPECT_TRUE(pooled_computes(out, expected, gpu())) << tail;
    }
}

}  // namespace
}  // namespace spillway::test
