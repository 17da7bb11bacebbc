// A Func slides where Halide gets that right, and is computed anew where it doesn't.

#include "support/halide_test.h"

namespace spillway::test {
namespace {

class Windows : public OnCpu {
protected:
    /** Checks the values, and returns whether `func` is still stored outside the loop that it is computed in. */
    bool slides(const Func &func) {
        Func enabled = out;
        enable(enabled);
        EXPECT_TRUE(computes(enabled, expected, cpu()));
        const Internal::FuncSchedule schedule =
            Internal::find_transitive_calls(enabled.function()).at(func.name()).schedule();
        return schedule.store_level() != schedule.compute_level();
    }

    void finish(const Expr &value) {
        out(x, y) = value;
        expected = reference(out, {27, 14});
    }

    Func f{"f"}, g{"g"}, h{"h"}, out{"out"};
    Buffer<> expected;
};

TEST_F(Windows, AChainOfLineBuffersSlides) {
    f(x, y) = x * 3 + y * y;
    g(x, y) = f(x, y / 2) + f(x + 1, (y + 1) / 2);
    h(x, y) = select(y % 2 == 0, g(x, y - 1), g(x - 1, y + 1));
    finish(h(x, y - 1) + h(x, y + 1));
    out.split(y, yo, yi, 7).parallel(yo);
    for (Func stage : {f, g, h}) {
        stage.store_at(out, yo).compute_at(out, yi).vectorize(x, 4);
    }
    g.store_in(global);
    EXPECT_TRUE(slides(f) && slides(g) && slides(h));
}

TEST_F(Windows, OneWithAProducerInsideItsTilesAsksForNoMoreInput) {
    for (const bool is_bounded : {false, true}) {
        const ImageParam input = random_input(Int(32), {13}, 100);
        f = Func("f"), g = Func("g"), h = Func("h"), out = Func("out");
        g(x) = input(x) * 2;
        h(x) = x * 3;
        f(x) = g(x) + h(x);
        out(x) = f(x) + f(x + 1);
        expected = reference(out, {12});
        out.split(x, xo, xi, 4);
        f.store_root().compute_at(out, xo).split(x, xo, xi, 4, TailStrategy::ShiftInwards);
        is_bounded ? g.bound_extent(x, 4).vectorize(x) : g.vectorize(x, 4, TailStrategy::RoundUp);
        g.compute_at(f, xo);
        h.compute_at(out, xo);
        EXPECT_EQ(slides(f), !is_bounded);
    }
}

TEST_F(Windows, OneThatOnlyItsFoldKeptOfFixedSizeLeavesItsRegistersWhenItStops) {
    const Param<int> width("width", 2);
    const RDom r(0, width);
    g(x, y) = x + y;
    f(x, y) = g(x, y) * 2;
    finish(sum(f(x + r, y)));
    out.split(x, xo, xi, 4);
    g.compute_at(out, xo);
    f.store_at(out, y).compute_at(out, xi).fold_storage(x, 8).store_in(Halide::MemoryType::Register);
    EXPECT_FALSE(slides(f));
}

TEST_F(Windows, AChainSlidesAlongTwoLoops) {
    f(x, y) = x * 3 + y * y;
    g(x, y) = f(x - 1, y) + f(x, y + 1);
    finish(select(y < 3, 0, g(x, y) + g(x + 1, y + 1)));
    f.store_root().compute_at(out, x);
    g.store_root().compute_at(out, x);
    EXPECT_TRUE(slides(f) && slides(g));
}

TEST_F(Windows, OneSlidesBehindAClampIfItsLoopDoesNotStartEarly) {
    f(x, y) = x * 3 + y * y;
    finish(f(x, clamp(y - 1, 0, 13)) + f(x, clamp(y + 1, 0, 13)));
    f.store_root().compute_at(out, y);
    EXPECT_TRUE(slides(f));
}

TEST_F(Windows, OneThatStandsStillAtItsStartDoesNot) {
    f(x, y) = x * 3 + y + 1;
    finish(f(x, y) + f(clamp(x, 1, 19), y));
    out.split(x, xo, xi, 2).parallel(y).set_estimates({{0, 27}, {0, 14}});
    f.store_at(out, xo).compute_at(out, xi).store_in(global);
    EXPECT_FALSE(slides(f));
    EXPECT_THAT(explain(out, cpu(), Device()).table(), HasSubstr("not sliding"));
}

TEST_F(Windows, OneWithAProducerBetweenItsLoopsDoesNot) {
    f(x, y) = x * 3 + y * y;
    g(x, y) = f(x, y) * 5 + f(x, y - 1);
    finish(g(x, y) + g(x - 2, y + 2));
    out.tile(x, y, xo, yo, xi, yi, 6, 2, guard).split(xi, xi, xt, 2, guard).parallel(yo);
    g.store_at(out, yo).compute_at(out, xt);
    f.compute_at(out, xi);
    EXPECT_FALSE(slides(g));
}

TEST_F(Windows, OneWhoseTailWouldGoBackOverWhatItKeepsSlidesWithAGuard) {
    f(x, y) = x * 3 + y * y;
    g(x, y) = f(x, y) * 5;
    finish(g(x - 2, y) + g(x + 2, y));
    g.store_at(out, y).compute_at(out, x).split(x, xo, xi, 4, TailStrategy::ShiftInwards);
    f.compute_at(out, x);
    EXPECT_TRUE(slides(g));
}

TEST_F(Windows, OneThatIsStoredOutsideItsSlidingProducerDoesNot) {
    f(x, y) = x * 3 + y * y;
    g(x, y) = f(x, y) * 5 + f(x - 1, y - 1);
    finish(g(x, y) * 5 + g(x - 1, y - 2));
    out.tile(x, y, xo, yo, xi, yi, 8, 7).parallel(yo);
    g.store_at(out, yo).compute_at(out, yi);
    f.store_at(out, xo).compute_at(out, yi);
    EXPECT_FALSE(slides(g));
}

}  // namespace
}  // namespace spillway::test
