// A Func keeps its declared bound wherever shortening it could change a value.

#include "lowering/ragged_rows.h"

namespace spillway::test::ragged_rows {
namespace {

/** Pipelines that stock Halide runs, and that shortening would break. */
class NotShortened : public Rows {
protected:
    /** In tasks, with `ragged` in the pool. */
    void expect_right(Func ragged, const std::string &reason) {
        out.parallel(y).set_estimates({{0, 2}, {0, rows}});
        ragged.compute_at(out, y).store_in(global);
        EXPECT_TRUE(pooled_computes(out, expected, cpu()));
        EXPECT_THAT(explain(out, cpu(), Device()).table(), HasSubstr(reason));
    }
};

TEST_F(NotShortened, WithAProducerThatSlidesInIt) {
    f(x, y) = x * 3 + y;
    g(x, y) = f(x - 1, y) + f(x + 1, y);
    sum_where(r < length, g(r, y));
    expected = reference(out, {2, rows});
    f.compute_at(g, x).store_at(g, y);
    expect_right(g, "a producer slides");
}

TEST_F(NotShortened, WithVectorsOfNineLanes) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    expected = reference(out, {2, rows});
    expect_right(f.vectorize(x, 9), "power of two");
}

TEST_F(NotShortened, AtAStrideThatIsAParameter) {
    const Param<int> stride("stride", 2);
    r = RDom(0, 100);
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r * stride, y) + f(r / stride, y));
    expected = reference(out, {2, rows});
    expect_right(f, "not known to limit the index");
}

TEST_F(NotShortened, WhereTheLengthGoesThroughAnIntrinsicThatIsNotKnown) {
    f(x, y) = x * 3 + y;
    sum_where(r < lengths(unsafe_promise_clamped(y, 0, rows - 1)), f(r, y));
    expected = reference(out, {2, rows});
    expect_right(f, "goes through unsafe_promise_clamped");
}

TEST_F(NotShortened, WhereAPromiseSeesWhatASelectDrops) {
    const ImageParam table = random_input(Int(32), {128});
    const ImageParam tokens = random_input(Int(32), {300, rows}, 128);
    const RDom all(0, 300);
    f(x, y) = tokens(x, y);
    out(x, y) = sum(select(all < lengths(y), table(unsafe_promise_clamped(f(all, y), 0, 127)), x));
    expected = reference(out, {2, rows});
    expect_right(f, "passes it to a promise");
}

TEST_F(NotShortened, WhereARequireSeesWhatASelectDrops) {
    const RDom all(0, 300);
    f(x, y) = x + 1;
    out(x, y) = sum(select(all < lengths(y), require(f(all, y) == all + 1, f(all, y)), x));
    expected = reference(out, {2, rows});
    expect_right(f, "a require");
}

TEST_F(NotShortened, WhereARowIsReadWhoseLengthIsNotLoaded) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y) + f(0, y + 1));
    expected = reference(out, {2, rows});
    expect_right(f, "without their length");
}

TEST_F(NotShortened, WhereAWhereLeavesOutRows) {
    f(x, y) = x * 3 + y;
    sum_where(y < 4 && r < length, f(r, y));
    expected = reference(out, {2, rows});
    expect_right(f, "without their length");
}

TEST_F(NotShortened, WhereAWhereLeavesOutRowsThatTheFuncDoesNotHave) {
    f(x) = x * 3;
    sum_where(y < 4 && r < length, f(r));
    expected = reference(out, {2, rows});
    expect_right(f, "without their length");
}

TEST_F(NotShortened, WhereAParameterMayTurnTheReadOff) {
    const Param<bool> is_wanted("is_wanted", false);
    f(x, y) = x * 3 + y;
    sum_where(r < length && is_wanted, f(r, y));
    expected = reference(out, {2, rows});
    expect_right(f, "without their length");
}

TEST_F(NotShortened, WithFusedRowsAroundAProducer) {
    g(x, y) = x - y;
    f(x, y) = g(x, y) * 3;
    sum_where(r < length, f(r, y));
    expected = reference(out, {2, rows});
    g.compute_at(f.fuse(x, y, z), z);
    expect_right(f, "in a fused loop");
}

}  // namespace
}  // namespace spillway::test::ragged_rows
