// Shortening a Func changes no value, reads nothing that was not computed, and asks for no more of an input.

#include "lowering/pass.h"
#include "property/poison.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

class RaggedSafety : public OnGpu {
protected:
    void SetUp() override {
        OnGpu::SetUp();
        poison.emplace();
    }

    static Buffer<int> buffer_of(const std::vector<int> &values) {
        Buffer<int> buffer(static_cast<int>(values.size()));
        std::copy(values.begin(), values.end(), buffer.data());
        buffer.set_host_dirty();
        return buffer;
    }

    /** Compares `out`, as it is scheduled, with `expected`, and checks that `f` was shortened. */
    void expect_right_and_short(const Target &target) {
        Func enabled = out;
        enable(enabled, with_slots(1));
        EXPECT_TRUE(computes(enabled, expected, target));
        const lowering::Raggedness &ragged =
            lowering::find_pass(enabled.custom_lowering_passes())->marks.at(f.name()).ragged;
        EXPECT_TRUE(ragged.is_shortened) << ragged.obstacle;
    }

    void expect_right_and_short_in_tasks() {
        expected = reference(out, {8});
        out.parallel(y);
        f.compute_at(out, y).store_in(global);
        expect_right_and_short(cpu());
    }

    std::optional<Poison> poison;
    Buffer<int> lengths = buffer_of({5, 0, 41, 300, 17, -3, 99, 12});
    Buffer<int> pointers = buffer_of({0, 5, 5, 30, 46, 120, 290, 291, 300});
    RDom r{0, 300};
    Func f{"f"}, g{"g"}, out{"out"};
    Buffer<> expected;
};

TEST_F(RaggedSafety, ASegmentsConsumerIsReadOnItsDiagonal) {
    for (const bool has_a_scan : {true, false}) {
        RDom each(0, 300);
        const RDom column(1, 7);
        each.where(each >= pointers(y) && each < pointers(y + 1));
        f = Func("f");
        g = Func("g");
        out = Func("out");
        f(x) = x * 7 % 101;
        g(x, y) += f(each) * (x + 1);
        if (has_a_scan) {
            g(column, y) += g(column - 1, y);
        }
        out(y) = g(y, y);
        expect_right_and_short_in_tasks();
    }
}

TEST_F(RaggedSafety, FloatsInAnIndexStayAsTheyWereWritten) {
    Buffer<float> places(300);
    places.fill([](int i) { return static_cast<float>(i) * 0.75F; });
    const Target strict = cpu().with_feature(Target::StrictFloat);
    const Expr nearest = cast<int>((places(r) + 12582912.0F) - 12582912.0F);
    f(x, y) = x + y;
    out(y) = sum(f(clamp(nearest, 0, clamp(lengths(y), 1, 300) - 1), y));
    expected = out.realize({8}, strict);
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    expect_right_and_short(strict);
}

TEST_F(RaggedSafety, AVectorGathersOnlyByWhatWasComputed) {
    Buffer<int> table(100);
    table.fill([](int i) { return i * i; });
    f(x, y) = (x + y) % 100 + 1'000'000'000;
    g(y) += select(r < lengths(y), table(f(r, y) - 1'000'000'000), 0);
    out(y) = g(y);
    g.update().atomic().vectorize(r, 8);
    expect_right_and_short_in_tasks();
}

TEST_F(RaggedSafety, ReadsThatGoOppositeWaysNeedNoLargerInput) {
    const ImageParam data = random_input(Int(32), {300, 8});
    r = RDom(2, 298);
    r.where(r < lengths(y));
    f(x, y) = data(x, y) * 2;
    out(y) = sum(f(r / clamp(pointers(y), 1, 3), y) + f(299 - r, y));
    expected = reference(out, {8});
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
}

TEST_F(RaggedSafety, AnInputThatEndsWithItsLastSegmentIsEnough) {
    // Stock Halide finds this bound only by what it does after inlining `g`.
    Buffer<int> values(300);
    values.fill([](int i) { return i * 5; });
    const Expr start = clamp(pointers(y), 0, 300);
    r.where(start + r < clamp(pointers(y + 1), 0, 300));
    f(x) = Tuple(values(x), x);
    g(x) = f(x)[0] * f(x)[1];
    out(y) = sum(g(start + r));
    expect_right_and_short_in_tasks();
}

TEST_F(RaggedSafety, EndsMayBeAnyInt) {
    lengths = buffer_of({INT32_MAX, INT32_MIN + 1, 7, INT32_MAX - 1, 0, -1, 299, 300});
    r.where(r < lengths(y));
    f(x, y) = x * 3 + y;
    g(x, y) = f(x - 2, y) + f(x + 2, y);
    out(y) = sum(g(r, y));
    g.compute_at(out, y).store_in(global).vectorize(x, 4);
    expected = Buffer<int>(8).fill([&](int row) {
        const int count = std::clamp(lengths(row), 0, 300);
        return 3 * count * (count - 1) + 2 * row * count;
    });
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    expect_right_and_short(cpu());
}

TEST_F(RaggedSafety, SegmentsMayStartAndEndAtAnyInt) {
    for (const int base : {0, INT32_MAX - 400, INT32_MIN + 100}) {
        pointers = buffer_of({INT32_MIN + 1, INT32_MAX, INT32_MIN + 1, base + 7, base + 50, base + 20, INT32_MAX,
                              base + 290, base + 301});
        const Param<int> first("first", base);
        RDom each(first, 300);
        each.where(each >= pointers(y) && each < pointers(y + 1));
        f = Func("f");
        out = Func("out");
        g = Func("g");
        f(x) = x % 100;
        g(y) += f(each);
        out(y) = g(y);
        expected = Buffer<int>(8).fill([&](int row) {
            int total = 0;
            for (int i = std::max(base, pointers(row)); i < std::min(base + 300, pointers(row + 1)); i++) {
                total += (i % 100 + 100) % 100;
            }
            return total;
        });
        out.parallel(y);
        f.compute_at(out, y).store_in(global);
        expect_right_and_short(cpu());
    }
}

TEST_F(RaggedSafety, AFuncStaysInItsSlotWhereHalidesOwnBoundsWrap) {
    // Halide's minimum for `f` has one of these in it twice.
    pointers = buffer_of({INT32_MAX, 8, 11, INT32_MAX, INT32_MAX, 1000 - INT32_MAX, 82});
    ImageParam ends(Int(32), 1);
    ends.set(pointers);
    r = RDom(0, 56);
    r.where(ends(y) <= r && r < ends(y + 1));
    const RDom fill(1, 59);
    f(x, y) = x * 3;
    f(fill, y) = fill * 7;
    g(x, y) += f(r + x, y) + f(r, y);
    out(x, y) = g(x, y);
    expected = reference(out, {3, 6});
    out.fuse(x, y, y).split(y, yo, yi, 1, guard).parallel(yo);
    g.compute_at(out, yi).update().unroll(r, 2);
    f.compute_at(out, yi).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, cpu(), with_slots(1)));
}

TEST_F(RaggedSafety, RowsThatAreFusedWithTheirColumnsLoadNoLengthPastTheLast) {
    r.where(r < lengths(y));
    f(x, y) = x * 7 + y;
    out(y) = sum(f(r, y));
    expected = reference(out, {8});
    out.split(y, yo, yi, 3, guard).gpu_blocks(yo).gpu_threads(yi);
    f.compute_at(out, yo).store_in(global).fuse(x, y, x).split(x, xo, xi, 16, TailStrategy::RoundUp).gpu_threads(xi);
    expect_right_and_short(gpu());
}

TEST_F(RaggedSafety, ATailReadsNoRowThatWasNotMeasured) {
    lengths = buffer_of({1, 2, 3, 4, 5, 6, 7, 8, 1 << 20});
    r = RDom(0, 1 << 20);
    r.where(r < lengths(y));
    f(x, y) = x + y;
    g(y) += f(r, y);
    out(y) = g(y);
    expected = reference(out, {8});
    g.compute_at(out, y).update().split(y, yo, yi, 2, TailStrategy::RoundUp);
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    expect_right_and_short(cpu());
}

TEST_F(RaggedSafety, ATailReadsNoSegmentThatWasNotComputed) {
    pointers = buffer_of({0, 5, 5, 30, 46, 120, 200, 250, 280, 300});
    r.where(r >= pointers(y) && r < pointers(y + 1));
    f(x) = x % 100;
    g(y) += require(f(r) < 100, f(r));
    out(y) = g(y);
    expected = reference(out, {8});
    g.compute_at(out, y).update().split(y, yo, yi, 2, TailStrategy::RoundUp);
    out.parallel(y);
    f.compute_at(out, y).store_in(global);
    expect_right_and_short(cpu());
}

TEST_F(RaggedSafety, ASelectReadsNoRowThatWasSkipped) {
    const Param<bool> is_wanted("is_wanted", false);
    lengths.fill(1 << 20);
    r = RDom(0, 1 << 20);
    r.where(r < lengths(y));
    f(x, y) = x + y;
    g(y) += select(is_wanted, f(r, y), 1);
    out(y) = g(y);
    g.update().atomic().vectorize(r, 8);
    expect_right_and_short_in_tasks();
}

TEST_F(RaggedSafety, VectorsMayGoAcrossRows) {
    r.where(r < lengths(y));
    f(x, y) = x * 7 + y;
    out(y) = sum(f(r, y));
    expected = reference(out, {8});
    out.split(y, yo, yi, 4, guard).gpu_blocks(yo).gpu_threads(yi);
    f.compute_at(out, yo).store_in(global).vectorize(y, 2, guard);
    expect_right_and_short(gpu());
}

TEST_F(RaggedSafety, ABlockOfOneThreadMayHaveSeveralSegments) {
    const ImageParam data = random_input(Int(32), {609});
    const Expr start = clamp(pointers(y), 0, 300);
    r.where(r < clamp(pointers(y + 1), 0, 300) - start);
    f(x) = data(x) * 7 + x;
    out(y) = sum(f(start + r));
    expected = reference(out, {8});
    out.split(y, yo, yi, 4).gpu_blocks(yo);
    f.compute_at(out, yo).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), Options()));
}

TEST_F(RaggedSafety, RowsMayRunAlongAnyDimensionAndAlongTwo) {
    RDom both(0, 40, 0, 50);
    both.where(both.x < lengths(y) && both.y < pointers(y));
    f(y, z, x) = x * 7 + y + z * z;
    out(y) = sum(f(y, both.x, both.y));
    expect_right_and_short_in_tasks();
}

TEST_F(RaggedSafety, AProducerMayBeClonedAway) {
    r.where(r < lengths(y));
    g(x) = x;
    g(x) += 3;
    f(x, y) = g(x) + y;
    out(y) = sum(f(r, y));
    g.clone_in(f);
    expect_right_and_short_in_tasks();
}

TEST_F(RaggedSafety, AProducerInsideATileThatRoundsUpNeedsNoLargerInput) {
    const ImageParam data = random_input(Int(32), {300});
    r.where(r < lengths(y));
    g(x) = data(x);
    f(x, y) = g(x) + y;
    out(y) = sum(f(r, y));
    expected = reference(out, {8});
    out.parallel(y);
    f.compute_at(out, y).store_in(global).split(x, xo, xi, 32, TailStrategy::ShiftInwards);
    g.compute_at(f, xo).vectorize(x, 16, TailStrategy::RoundUp);
    expect_right_and_short(cpu());
    g.align_extent(x, 16);
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
}

TEST_F(RaggedSafety, LoopsThatAreSharedWithATallerFuncLoadNoMoreLengths) {
    Func taller("taller");
    r.where(r < lengths(y));
    f(x, y) = x + y;
    g(y) = sum(f(r, y));
    taller(y) = y * y;
    out(y) = g(y) + taller(y - 1) + taller(y + 8);
    expected = reference(out, {8});
    g.compute_root().parallel(y);
    taller.compute_root().parallel(y).compute_with(g, y);
    f.compute_at(g, y).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
}

TEST_F(RaggedSafety, ALengthThatASpecializationDropsIsNotLoaded) {
    const Param<bool> is_other("is_other", false);
    const ImageParam other = random_input(Int(32), {1});
    r.where(r < select(is_other, other(y), lengths(y)));
    f(x, y) = 1;
    g(y) += f(r, y);
    out(y) = g(y);
    expected = Buffer<int>(8).fill([&](int row) { return std::max(lengths(row), 0); });
    out.parallel(y);
    g.compute_at(out, y).update().specialize(is_other);
    f.compute_at(out, y).store_in(global);
    EXPECT_TRUE(pooled_computes(out, expected, cpu()));
}

TEST_F(RaggedSafety, TheFarEndOfAChainGetsNoLongerAPredicateThanTheNear) {
    r.where(r < lengths(y));
    std::vector<Func> chain(48);
    for (size_t link = 0; link < chain.size(); link++) {
        chain[link](x, y) = link == 0 ? x : chain[link - 1](x - 1, y) + chain[link - 1](x + 1, y);
    }
    out(y) = sum(chain.back()(r, y));
    out.parallel(y);
    for (Func &link : chain) {
        link.compute_at(out, y).store_in(global);
    }
    enable(out);
    const auto additions_in = [&](const Func &link) {
        const Expr predicate = Internal::find_transitive_calls(out.function()).at(link.name()).definition().predicate();
        EXPECT_FALSE(Internal::is_const(predicate));
        return count_nodes<Internal::Add>(Internal::Evaluate::make(predicate),
                                          [](const Internal::Add *) { return true; });
    };
    EXPECT_EQ(additions_in(chain.front()), additions_in(chain[40]));
}

}  // namespace
}  // namespace spillway::test
