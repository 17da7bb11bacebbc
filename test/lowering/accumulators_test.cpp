// A thread keeps in registers those elements of a block's Func that no other thread touches.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class Accumulators : public OnGpu {
protected:
    /** A sum over planes, each of which the block computes into shared memory first. */
    void define(const Expr &reach = 1) {
        plane(x, y, z) = x * 3 + y * z;
        total(x, y) = x - y;
        total(x, y) += plane(x - reach, y, depth) + plane(x + reach, y, depth);
        out(x, y) = total(x, y) * 2;
        expected = reference(out, {140, 70});
        out.set_estimates({{0, 140}, {0, 70}});
    }

    /** Each thread has `per_thread` adjacent columns. */
    void schedule(int width, int height, int per_thread = 1) {
        out.tile(x, y, xo, yo, x, y, width, height).gpu_blocks(xo, yo);
        total.compute_at(out, xo).update().reorder(x, y, depth);
        for (Stage stage : {Stage(out), Stage(total), total.update()}) {
            stage.split(x, x, xt, per_thread).gpu_threads(x, y);
        }
        plane.compute_at(total, depth).gpu_threads(x, y);
    }

    /** Of `total` for one thread, or 0 if it is not in registers. It checks the values too. */
    int64_t bytes_in_registers(const Options &options = {}) {
        Func enabled = out;
        enable(enabled, options);
        EXPECT_TRUE(computes(enabled, expected, gpu()));
        const LaunchPlan launch = explain(enabled, cuda(), Device()).launches.at(0);
        const auto is_total = [&](const FuncPlan &func) { return func.func == total.name(); };
        const FuncPlan found = *std::find_if(launch.funcs.begin(), launch.funcs.end(), is_total);
        if (found.space != FuncPlan::Space::Registers) {
            return 0;
        }
        EXPECT_THAT(compiled_ptx(enabled, cuda()), testing::Not(HasSubstr("__local_depot")));
        return found.bytes;
    }

    const RDom depth{0, 5};
    Func plane{"plane"}, total{"total"}, out{"out"};
    Buffer<> expected;
};

TEST_F(Accumulators, LiveAcrossBarriersWithOrWithoutAStoreIn) {
    define();
    schedule(16, 8);
    for (const Memory memory : {Memory::Auto, Memory::Register, Memory::Stack}) {
        total.store_in(memory);
        EXPECT_EQ(bytes_in_registers(), 4) << memory;
        EXPECT_EQ(gpu_log().launches.back().shared_bytes, 18 * 8 * 4);
    }
}

TEST_F(Accumulators, StayWhereTheScheduleOrTheOptionsPutThem) {
    define();
    schedule(16, 8);
    Options as_shared;
    as_shared.automatic_spill = false;
    EXPECT_EQ(bytes_in_registers(as_shared), 0);
    for (const Memory memory : {Memory::GPUShared, global}) {
        total.store_in(memory);
        EXPECT_EQ(bytes_in_registers(), 0) << memory;
    }
}

TEST_F(Accumulators, HaveARegisterForEachTurnOfALoopOrLaneOfAVector) {
    define();
    schedule(16, 4, 4);
    EXPECT_EQ(bytes_in_registers(), 4 * 4);
    total.vectorize(xt).update().unroll(xt);
    EXPECT_EQ(bytes_in_registers(), 4 * 4);
}

TEST_F(Accumulators, HaveOneForEachPassOfAThreadThatStrides) {
    define();
    schedule(64, 64);
    EXPECT_EQ(bytes_in_registers(), 4 * (64 * 64 / 480 + 1));
    Options options;
    options.max_threads = 100;
    EXPECT_EQ(bytes_in_registers(options), 4 * (64 * 64 / 96 + 1));
    EXPECT_EQ(gpu_log().launches.back().threads, 96);
}

TEST_F(Accumulators, StayBesideAStageOfRunTimeSize) {
    define(Param<int>("reach", 200));
    schedule(16, 16);
    EXPECT_EQ(bytes_in_registers(), 4);
}

TEST_F(Accumulators, ThatRegistersHaveNoRoomForAreSharedUnlessTheScheduleInsists) {
    define();
    schedule(128, 2, 128);
    EXPECT_EQ(bytes_in_registers(), 0);
    total.store_in(Memory::Register);
    EXPECT_EQ(bytes_in_registers(), 128 * 4);
}

TEST_F(Accumulators, LeaveWholeThePartsOfALoopThatTheyAreNotIndexedAlong) {
    total(x, y) = x + y * 100 + 1;
    out(x) = sum(BoundaryConditions::repeat_edge(total, {{Expr(), Expr()}, {0, 4}})(x, RDom(-8, 20)));
    expected = reference(out, {64});
    out.gpu_tile(x, xo, xi, 32).set_estimate(x, 0, 64);
    total.compute_at(out, xo).gpu_threads(x);
    EXPECT_EQ(bytes_in_registers(), 4 * 4);
}

TEST_F(Accumulators, DoNotUnrollANestOfLoopsWithoutEnd) {
    const RDom nest(0, 16, 0, 16, 0, 16);
    std::array<Func, 3> factors;
    Expr product = nest.x;
    for (size_t i = 0; i < factors.size(); i++) {
        factors.at(i)(x, y) = x * y + static_cast<int>(i);
        product = product ^ factors.at(i)(x, nest[static_cast<int>(i)]);
    }
    out(x) = sum(product);
    expected = reference(out, {32});
    out.gpu_tile(x, xo, xi, 32);
    for (Func &factor : factors) {
        factor.compute_at(out, xo).gpu_threads(x);
    }
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options()));
    EXPECT_GE(gpu_log().launches.back().shared_bytes, 32 * 16 * 4);
}

TEST_F(Accumulators, AreNotMadeOfAFuncThatOneStageGivesToOtherThreads) {
    define();
    out.gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
    total.compute_at(out, xo).gpu_threads(x, y).update().reorder(y, x).gpu_threads(y, x);
    for (const Memory memory : {Memory::Auto, Memory::Register}) {
        total.store_in(memory);
        EXPECT_EQ(bytes_in_registers(), 0) << memory;
    }
}

}  // namespace
}  // namespace spillway::test
