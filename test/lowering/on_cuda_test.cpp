// What only a CUDA device can run: large shared memory, streams, and what Halide's PTX gets wrong.

#include <thread>

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;

class PtxFaults : public OnCuda {
protected:
    Func out{"out"};
};

TEST_F(PtxFaults, AThreadsArraysAreAlignedForTheirVectors) {
    for (const auto &[type, lanes] : {std::pair(Int(32), 4), {Int(32), 2}, {UInt(16), 4}, {UInt(8), 8}}) {
        Func before;
        Func wide;
        Func after;
        before(x, y) = cast(type, x + y);
        wide(x, y) = cast(type, x * y) + before(y % 3, y);
        after(x, y) = wide((x + y) % 16, y);
        out = Func();
        out(y) = wide(y % 16, y) + after(y % 3, y) + before(y / 2 % 3, y);
        const Buffer<> expected = reference(out, {16});
        out.gpu_tile(y, xo, xi, 8);
        before.compute_at(out, xi).bound(x, 0, 3);
        wide.compute_at(out, xi).bound(x, 0, 16).vectorize(x, lanes);
        after.compute_at(out, xi).bound(x, 0, 3);
        EXPECT_TRUE(pooled_computes(out, expected, cuda())) << type << " by " << lanes;
        if (interpreter() != nullptr) {
            EXPECT_FALSE(computes(out, expected, cuda())) << "stock Halide is mended";
            EXPECT_THAT(take_faults(), HasSubstr("misaligned"));
        }
    }
}

TEST_F(PtxFaults, BytesCompareWithTheirSignsHoweverItIsWritten) {
    const ImageParam bytes = random_input(UInt(8), {260}, 256);
    const Expr a = cast<int8_t>(bytes(x));
    const Expr b = cast<int8_t>(bytes(x + 4));
    Func widened;
    widened(y, x) = select(y == 0, cast<int>(a), cast<int>(b));
    const Expr difference = cast<int16_t>(a) - cast<int16_t>(b);
    const Expr wide_difference = cast<int>(a) - cast<int>(b);
    std::vector<Expr> values = {cast<int8_t>(clamp(difference, -1, 1))};
    for (const Expr &condition : {a < b, a >= b, cast<int>(a) < cast<int>(b), cast<float>(a) <= cast<float>(b),
                                  (bytes(x) ^ 128) < (bytes(x + 4) ^ 128), widened(0, x) < widened(1, x),
                                  difference < 0, cast<int>(abs(wide_difference)) == wide_difference,
                                  cast<int16_t>(bytes(x) ^ 128) - cast<int16_t>(bytes(x + 4) ^ 128) < 0}) {
        values.push_back(select(condition, a, b + 1));
    }
    for (const Expr &value : values) {
        for (const Internal::ForType kind : {Internal::ForType::Vectorized, Internal::ForType::Unrolled}) {
            out = Func();
            out(x) = value;
            const Buffer<> expected = reference(out, {256});
            out.bound(x, 0, 256).split(x, x, xt, 4).gpu_tile(x, xo, xi, 8);
            kind == Internal::ForType::Vectorized ? out.vectorize(xt) : out.unroll(xt);
            widened.compute_at(out, xi);
            EXPECT_TRUE(pooled_computes(out, expected, cuda())) << value << ", " << kind;
            widened.compute_inline();
        }
    }
}

TEST_F(PtxFaults, LanesThatPadAWarpReachItsBarriers) {
    const ImageParam input = random_input(Int(32), {30, 9});
    Func row("row");
    Func scratch("scratch");
    row(x, y) = input(x, y) * 2;
    scratch(z, x, y) = row(x, y) + row(x, y + 1) + z;
    out(x, y) = scratch(x % 5, x, y) + scratch(4, x, y);
    const Buffer<> expected = reference(out, {30, 8});
    out.tile(x, y, xo, yo, xi, yi, 3, 2).gpu_blocks(xo).gpu_threads(yi).gpu_lanes(xi).reorder(xi, yi, yo, xo);
    row.compute_at(out, yo).gpu_threads(y).gpu_lanes(x);
    for (const Memory memory : {Memory::Auto, global}) {
        scratch.compute_at(out, xi).store_in(memory);
        EXPECT_TRUE(pooled_computes(out, expected, cuda())) << memory;
    }
}

TEST_F(PtxFaults, ALanesFuncOfRunTimeSizeHasOne) {
    const Param<int> reach("reach", 5);
    Func inner("inner");
    Func outer("outer");
    inner(x, y) = x * 3 + y;
    outer(x, y) = inner(x, y) + inner(clamp(x, 1, 19), y - 2);
    Func table("table");
    table(x, y) = x ^ y;
    out(x, y) = outer(x, y) + outer(x + reach, y / 2) + table(x, 0) + table(x, 4000);
    const Buffer<> expected = reference(out, {35, 7});
    out.tile(x, y, xo, yo, xi, yi, 4, 3, guard).gpu_blocks(xo, yo).gpu_threads(yi).gpu_lanes(xi);
    outer.compute_at(out, xi);
    inner.compute_at(out, xi).store_in(global).vectorize(x, 4, guard);
    EXPECT_TRUE(pooled_computes(out, expected, cuda()));

    table.compute_at(out, xo).store_in(Memory::GPUShared).gpu_lanes(x);
    EXPECT_TRUE(pooled_computes(out, expected, cuda()));
    EXPECT_GT(gpu_log().launches.back().shared_bytes, 48 << 10);
}

TEST_F(PtxFaults, LanesShareARowWhoseSizeVaries) {
    Func row("row");
    row(x, y) = x * 3 + y * y;
    out(x, y) = row(x, y) * 5 + row(x + 1, y / 2 + 2);
    const Buffer<> expected = reference(out, {29, 18});
    out.tile(x, y, xo, yo, xi, yi, 8, 2, guard).gpu_blocks(xo).gpu_threads(yi).gpu_lanes(xi);
    row.compute_at(out, yi).split(x, z, x, 3, guard).gpu_lanes(x);
    EXPECT_TRUE(pooled_computes(out, expected, cuda()));
}

/** Each of a block's two stages is `reach` + 32 ints, and the block reads one far more often. */
class LargeShared : public OnCuda {
protected:
    void define(int hot_kilobytes, int cold_kilobytes, int blocks) {
        const RDom tap(0, 100);
        hot = Func("hot");
        cold = Func("cold");
        out = Func("out");
        hot(x) = x * 3;
        cold(x) = x ^ 5;
        out(x) = sum(hot(x + tap * 2)) + hot(x + hot_kilobytes * 256 - 32) + cold(x) + cold(x + 1) +
                 cold(x + cold_kilobytes * 256 - 32);
        expected = reference(out, {32 * blocks});
        out.gpu_tile(x, xo, xi, 32).set_estimate(x, 0, 32 * blocks);
        for (Func stage : {hot, cold}) {
            stage.compute_at(out, xo).split(x, x, xt, 32).gpu_threads(xt);
        }
    }

    /** Checks the values, and that `explain` agrees with the launch. */
    LaunchPlan run(const Options &options = {}) {
        Func enabled = out;
        enable(enabled, options);
        LaunchPlan plan = explain(enabled, cuda(), Device::query(cuda())).launches.at(0);
        EXPECT_TRUE(computes(enabled, expected, cuda()));
        EXPECT_EQ(gpu_log().launches.back().shared_bytes, plan.shared_bytes);
        EXPECT_EQ(release_pools() > 0, plan.pool_bytes > 0);
        return plan;
    }

    void SetUp() override {
        OnCuda::SetUp();
        if (!IsSkipped() && Device::query(cuda()).large_shared_per_block != Device().large_shared_per_block) {
            GTEST_SKIP() << "these sizes are for an H100's shared memory";
        }
    }

    const int many_blocks = Device().compute_units + 1;
    Func hot, cold, out;
    Buffer<> expected;
};

TEST_F(LargeShared, HoldsTheHotFuncWhileTwoBlocksAreResident) {
    define(90, 40, many_blocks);
    const LaunchPlan plan = run();
    EXPECT_EQ(plan.shared_bytes, 90 << 10);
    EXPECT_TRUE(plan.is_large_shared);
    EXPECT_EQ(plan.resident_blocks, 2);
    EXPECT_EQ(plan.slots, many_blocks);
    EXPECT_THAT(MemoryPlan{{plan}}.table(),
                HasSubstr("92,160 of 115,712 bytes of large shared memory. A compute unit holds up to 2 blocks"));
}

TEST_F(LargeShared, HoldsMoreWhereOneBlockIsAllThatAUnitWouldHave) {
    define(90, 40, 3);
    EXPECT_EQ(run().shared_bytes, 130 << 10);
    define(150, 2, many_blocks);
    EXPECT_EQ(run().shared_bytes, 2 << 10);
    hot.store_in(Memory::GPUShared);
    const LaunchPlan plan = run();
    EXPECT_EQ(plan.shared_bytes, 152 << 10);
    EXPECT_EQ(plan.resident_blocks, 1);
}

TEST_F(LargeShared, IsLoweredByTheOptionAndThenKeepsTheColdFunc) {
    define(90, 40, 3);
    Options options;
    options.shared_limit = 100 << 10;
    EXPECT_EQ(run(options).shared_bytes, 90 << 10);
    options.shared_limit = 48 << 10;
    EXPECT_FALSE(run(options).is_large_shared);

    Device older;
    older.large_shared_per_block = 0;
    EXPECT_EQ(explain(out, cuda(), older).launches.at(0).shared_bytes, 40 << 10);
}

TEST_F(LargeShared, TakesManyArgumentsOfEveryWidthFromAParallelLoop) {
    Expr total = cast<int64_t>(x + y);
    for (int i = 0; i < 30; i++) {
        const Type type = std::array{UInt(8), Int(16), Int(32), Int(64), Int(32)}.at(static_cast<size_t>(i % 5));
        Param<> scalar(type);
        scalar.set(i + 1);
        total = total * 2 + scalar + random_input(Int(32), {4}, 50 + i)(x % 4);
    }
    const Param<bool> negates("negates", true);
    Func stage;
    Func rows;
    stage(x, y, z) = select(negates, -total, total) + z;
    rows(x, y, z) = stage(x, y, z) + stage(x + 4000, y, z);
    out = Func();
    out(x, y, z) = rows(x, y, z);
    expected = reference(out, {16, 4, 2});
    out.parallel(z);
    rows.compute_at(out, z).gpu_tile(x, y, xo, yo, xi, yi, 8, 2);
    stage.compute_at(rows, xo).store_in(Memory::GPUShared).split(x, x, xt, 8).gpu_threads(xt, y);
    EXPECT_TRUE(pooled_computes(out, expected, cuda()));
    EXPECT_EQ(gpu_log().launches.back().shared_bytes, 4008 * 2 * 8);
}

/** Rewrites each statement that is a barrier. */
class ForEachBarrier : public Internal::IRMutator {
public:
    explicit ForEachBarrier(std::function<Internal::Stmt(const Internal::Stmt &)> action)
        : rewrite(std::move(action)) {}

private:
    using IRMutator::visit;

    Internal::Stmt visit(const Internal::Evaluate *op) override {
        return Internal::Call::as_intrinsic(op->value, {Internal::Call::gpu_thread_barrier}) != nullptr ? rewrite(op)
                                                                                                        : op;
    }

    std::function<Internal::Stmt(const Internal::Stmt &)> rewrite;
};

class PoolKernel : public OnCuda {
protected:
    PoolKernel() {
        f(x, y) = x * x + y;
        out(x, y) = f(x, y) + f(x + 1, y);
        expected = reference(out, {256, 8});
    }

    void use_stream(void *chosen) {
        static void *stream = nullptr;
        stream = chosen;
        out.jit_handlers().custom_cuda_get_stream = [](JITUserContext *, void *, void **result) {
            *result = stream;
            return 0;
        };
    }

    std::string error_in_capture(Func enabled, Buffer<int> &result) {
        EXPECT_EQ(result.device_malloc(cuda()), 0);
        void *context = nullptr;
        void *stream = nullptr;
        void *graph = nullptr;
        EXPECT_EQ(CUDA_CALL(cuPointerGetAttribute)(&context, cu::pointer_context, result.raw_buffer()->device), 0);
        EXPECT_EQ(CUDA_CALL(cuCtxPushCurrent_v2)(context) | CUDA_CALL(cuStreamCreate)(&stream, cu::non_blocking), 0);
        use_stream(stream);
        enabled.jit_handlers() = out.jit_handlers();
        enable(enabled);
        EXPECT_EQ(CUDA_CALL(cuStreamBeginCapture_v2)(stream, cu::Global), 0);
        std::string error = error_of([&] { enabled.realize(result, cuda()); });
        EXPECT_EQ(CUDA_CALL(cuStreamEndCapture)(stream, &graph) | CUDA_CALL(cuGraphDestroy)(graph), 0);
        CUDA_CALL(cuCtxPopCurrent_v2)(&context);
        return error;
    }

    Func f{"f"}, out{"out"};
    Buffer<> expected;
};

TEST_F(PoolKernel, CannotBeCapturedBesideABufferThatGoesBackToHalide) {
    Buffer<int> result(256, 8);
    out.gpu_tile(x, xo, xi, 32).gpu_blocks(y);
    f.compute_at(out, xo).gpu_threads(x);
    EXPECT_EQ(error_in_capture(out, result), "");
    const auto says_so = AllOf(HasSubstr("f"), HasSubstr("goes back to Halide"), HasSubstr("graph"));
    f.store_in(Memory::Heap);
    EXPECT_THAT(error_in_capture(out, result), says_so);
    f.compute_root().store_in(Memory::Auto).split(x, xo, x, 32).gpu_blocks(xo, y);
    EXPECT_THAT(error_in_capture(out, result), AllOf(says_so, HasSubstr("buffer of f")));
}

TEST_F(PoolKernel, NeedsBothOfItsBarriers) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter is sure to see a race";
    }
    out.gpu_tile(x, xo, xi, 32).gpu_blocks(y);
    f.compute_at(out, xo).store_in(global).gpu_threads(x);
    for (const int removed : {0, 1, 2}) {
        release_pools();  // a launch that faults leaves its counter where it was
        Func enabled = out;
        enable(enabled, with_slots(3));
        int barriers = 0;
        enabled.add_custom_lowering_pass(new ForEachBarrier([&](const Internal::Stmt &barrier) {
            return barriers++ == removed ? Internal::Evaluate::make(0) : barrier;
        }));
        EXPECT_EQ(static_cast<bool>(computes(enabled, expected, cuda())), removed == 2);
        EXPECT_EQ(barriers, 2);
        EXPECT_EQ(take_faults().find("a race within a block") != std::string::npos, removed < 2);
    }
}

TEST_F(PoolKernel, TasksOnTheirOwnStreamsTakeTurnsWithAPoolOrAWorkspace) {
    out.gpu_tile(x, xo, xi, 32).parallel(y);
    f.compute_at(out, xo).store_in(global).gpu_threads(x);
    use_stream(reinterpret_cast<void *>(cu::per_thread_stream));  // NOLINT(performance-no-int-to-ptr)
    // Each task has a thread of its own, which waits for nothing before the next task starts.
    out.jit_handlers().custom_do_par_for = [](JITUserContext *context, int (*task)(JITUserContext *, int, uint8_t *),
                                              int first, int count, uint8_t *closure) {
        int result = 0;
        for (int index = first; index < first + count; index++) {
            std::thread([&] { result |= task(context, index, closure); }).join();
        }
        return result;
    };
    enable(out, with_slots(3));
    const auto run = [&] {
        Buffer<int> actual(256, 8);
        out.realize(actual, cuda());
        actual.copy_to_host();  // on the legacy stream, which waits for the others
        return same_values(actual, expected) ? 0 : 1;
    };
    constexpr int pool_bytes = 3 * 256;
    EXPECT_EQ(run(), 0);
    EXPECT_EQ(release_pools(), pool_bytes);

    Buffer<uint8_t> memory(pool_bytes);
    ASSERT_EQ(memory.device_malloc(cuda()), 0);
    EXPECT_EQ(with_workspace({nullptr, 0, memory.raw_buffer()->device, pool_bytes}, run), 0);
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(PoolKernel, ASizeThatIsMeasuredCannotBeCapturedUnlessItIsBounded) {
    Func rows("rows");
    rows(x) = f(0, x) + f(x * x * (90 - x) / 100, x);
    out = rows;
    out.gpu_blocks(x);
    f.compute_at(out, x).store_in(global).split(x, x, xt, 8, guard).gpu_threads(xt);
    Buffer<int> result(90);
    EXPECT_THAT(error_in_capture(out, result),
                AllOf(HasSubstr("the sizes of f"), HasSubstr("graph"), HasSubstr("bound_storage")));
    f.bound_storage(x, 1100);
    EXPECT_EQ(error_in_capture(out, result), "");
}

}  // namespace
}  // namespace spillway::test
