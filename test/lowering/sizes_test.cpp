// A slot is as large as the largest block or thread needs, and little more.

#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

class Sizes : public OnGpu {
protected:
    Sizes() {
        f(z, x) = z * 3 + x;
    }

    /** Each point of the output reads both ends of its own row of f, which is `length` long. */
    void read_rows(const Expr &length, int points) {
        out(x) = f(0, x) + f(max(length, 1) - 1, x);
        expected = reference(out, {points});
    }

    /** Checks the values too. The pool is the last buffer, unless a sizing kernel's was large enough. */
    int64_t slot_bytes() {
        release_pools();
        watch_gpu();
        EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_slots(1)));
        return gpu_log().created.back();
    }

    size_t sizing_kernels() const {
        return gpu_log().launches.size() - 1;
    }

    void per_block() {
        out.gpu_blocks(x);
        f.compute_at(out, x).store_in(global).split(z, z, xt, 8, guard).gpu_threads(xt);
    }

    void per_thread(int threads) {
        out.gpu_tile(x, xo, xi, threads, guard);
        f.compute_at(out, xi).store_in(global);
    }

    Func f{"f"}, out{"out"};
    Buffer<> expected;
};

MATCHER_P(HoldsJust, ints, "is from 1 to 1.5 times the bytes of " + testing::PrintToString(ints) + " ints") {
    return arg >= int64_t{ints} * 4 && arg <= int64_t{ints} * 6;
}

TEST_F(Sizes, ThatRiseWithTheBlockHaveAClosedForm) {
    read_rows(x * 50 + 1, 20);
    per_block();
    EXPECT_THAT(slot_bytes(), HoldsJust(951));
    EXPECT_EQ(sizing_kernels(), 0U);
}

TEST_F(Sizes, ThatRiseAndFallWithTheBlock) {
    read_rows(x * (40 - x), 41);
    per_block();
    EXPECT_THAT(slot_bytes(), HoldsJust(400));
}

TEST_F(Sizes, ThatPeakOffCentreAreMeasuredOnTheDevice) {
    read_rows(x * x * (90 - x) / 100, 90);
    per_block();
    EXPECT_THAT(slot_bytes(), HoldsJust(60 * 60 * 30 / 100));
    EXPECT_EQ(sizing_kernels(), 1U);
}

TEST_F(Sizes, ASecondCallAllocatesNothingEvenToMeasure) {
    read_rows(x * x * (90 - x) / 100, 90);
    per_block();
    enable(out);
    Buffer<int> result(90);
    out.realize(result, gpu());
    watch_gpu();
    out.realize(result, gpu());
    result.copy_to_host();
    EXPECT_TRUE(same_values(result, expected));
    EXPECT_EQ(sizing_kernels(), 1U);
    EXPECT_THAT(gpu_log().created, testing::IsEmpty());
}

TEST_F(Sizes, ThatRiseAndFallWithTheThread) {
    read_rows(x * (32 - x), 32);
    per_thread(32);
    EXPECT_THAT(slot_bytes(), HoldsJust(32 * 256));
}

TEST_F(Sizes, OfABlockIgnoreALooseClamp) {
    Param<int> length("length", 300);
    read_rows(clamp(length, 1, 4000), 9);
    per_block();
    EXPECT_THAT(slot_bytes(), HoldsJust(300));
    EXPECT_EQ(sizing_kernels(), 0U);
}

TEST_F(Sizes, OfAThreadIgnoreALooseClamp) {
    Param<int> length("length", 50);
    read_rows(clamp(length, 1, 4000), 20);
    per_thread(8);
    EXPECT_THAT(slot_bytes(), HoldsJust(8 * 50));
    EXPECT_EQ(sizing_kernels(), 0U);
}

TEST_F(Sizes, LoadedFromABuffer) {
    const ImageParam lengths = random_input(Int(32), {1}, 1);
    Buffer<int>(lengths.get())(0) = 190;
    read_rows(clamp(lengths(0), 1, 4000), 20);
    per_thread(8);
    EXPECT_THAT(slot_bytes(), HoldsJust(8 * 190));
    EXPECT_EQ(sizing_kernels(), 1U);
}

TEST_F(Sizes, ThatVaryAlongASerialLoopInTheBlock) {
    read_rows(x * (32 - x), 32);
    out.split(x, xo, xi, 32, guard).gpu_blocks(xo);
    f.compute_at(out, xi).store_in(global).split(z, z, xt, 8, guard).gpu_threads(xt);
    EXPECT_THAT(slot_bytes(), HoldsJust(256));
}

TEST_F(Sizes, AtAClampedEdgeNeedNoSizingKernel) {
    const ImageParam input = random_input(Int(32), {500});
    Func staged("staged");
    staged(x) = input(x) * 2;
    out(x) = staged(clamp(x - 30, 0, input.width() - 1)) + staged(clamp(x + 30, 0, input.width() - 1));
    expected = reference(out, {500});
    out.gpu_tile(x, xo, xi, 32, guard);
    staged.compute_at(out, xo).store_in(global).split(x, x, xt, 32, guard).gpu_threads(xt);
    EXPECT_THAT(slot_bytes(), HoldsJust(92));
    EXPECT_EQ(sizing_kernels(), 0U);
}

TEST_F(Sizes, ThatTheScheduleGivesNeedNoSizingKernel) {
    // Only the data says how far these stores reach.
    Halide::Buffer<int> order(200);
    order.for_each_element([&](int i) { order(i) = i * 7 % 200; });
    const Halide::RDom each(0, 200);
    Func scattered("scattered");
    scattered(z, x) = Halide::undef<int>();
    scattered(unsafe_promise_clamped(order(each), 0, 199), x) = each + x;
    out(x) = scattered(0, x) + scattered(199, x);
    expected = reference(out, {20});
    out.split(x, xo, xi, 4).gpu_blocks(xo);
    scattered.compute_at(out, xi).store_in(global).bound(z, 0, 200).bound_extent(x, 1);
    scattered.update().allow_race_conditions().gpu_threads(each);
    EXPECT_THAT(slot_bytes(), HoldsJust(200));
    EXPECT_EQ(sizing_kernels(), 0U);
}

TEST_F(Sizes, ThatOverflow32BitsAreAnError) {
    Param<int> side("side", 100000);
    Func plane("plane");
    plane(x, y) = x + y;
    out(x) = plane(0, x) + plane(side, x + side);
    out.gpu_tile(x, xo, xi, 8, guard);
    plane.compute_at(out, xo).store_in(global);
    EXPECT_THAT(pooled_computes(out, Buffer<int>(8), gpu()).message(),
                AllOf(HasSubstr("plane"), HasSubstr("needs 40003600128 bytes")));
    EXPECT_TRUE(gpu_log().launches.empty());
}

using SharedSpace = OnGpu;

TEST_F(SharedSpace, AChainOfTwelveHoldsTwoStages) {
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(32), {8, 8}));
    Func chain = workloads::stencil_chain(input, 12, 2, {workloads::PipelineSchedule::Fused});
    enable(chain, with_slots(1));
    watch_gpu({true});
    Buffer<uint32_t> output(256, 256);
    chain.realize(output, gpu());
    EXPECT_THAT(gpu_log().created.back(),
                AllOf(testing::Ge((108 * 108 + 104 * 104) * 4), testing::Le(2 * 108 * 108 * 4)));
}

}  // namespace
}  // namespace spillway::test
