// A Func that is read only up to a loaded length is computed and stored only that far.

#include "lowering/prepare/prepare.h"
#include "lowering/ragged_rows.h"

namespace spillway::test::ragged_rows {
namespace {

class Ragged : public Rows, public testing::WithParamInterface<Owner> {
protected:
    static Target target() {
        return GetParam() == Owner::Task ? cpu() : gpu();
    }

    /** Of `out`, which is enabled with one slot. Checks the values too. The log leaves out the sizing kernel's pool. */
    int64_t run_and_count_bytes() {
        setenv("SPILLWAY_LOG", "1", 1);
        testing::internal::CaptureStderr();
        const testing::AssertionResult is_right = computes(out, expected, target());
        log = testing::internal::GetCapturedStderr();
        unsetenv("SPILLWAY_LOG");
        EXPECT_TRUE(is_right) << log;
        return last_logged("pool_bytes") / (GetParam() == Owner::Thread ? threads : 1);
    }

    int64_t last_logged(const std::string &field) const {
        const size_t at = log.rfind(field + "=");
        return at != std::string::npos ? std::stoll(log.substr(at + field.size() + 1)) : -1;
    }

    int64_t bytes_of_an_owner(const std::vector<Func> &ragged) {
        schedule(GetParam(), ragged);
        enable(out, with_slots(1));
        return run_and_count_bytes();
    }

    std::string log;
};

TEST_P(Ragged, ByWhere) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByAClamp) {
    f(x, y) = x * 3 + y;
    out(x, y) = f(clamp(x, 0, length - 1), y) + f(max(length, 1) - 1, y);
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByAModulus) {
    f(x, y) = x * 3 + y;
    out(x, y) = f((x + 70) % max(length, 1), y) + f(max(length, 1) - 1, y);
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByAPromise) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(unsafe_promise_clamped(r, 0, length - 1), y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByASelect) {
    const RDom all(0, 1000);
    f(x, y) = x * 3 + y;
    out(x, y) = sum(select(all < lengths(y), f(all, y), x));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByASelectOnAVarThatHasABound) {
    f(x, y) = x * 3 + y;
    g(x, y) = select(x < lengths(y), f(x, y), -1);
    out(x, y) = g(x * 50, y);
    schedule(GetParam(), {f});
    g.bound(x, 0, 1000).compute_at(out, GetParam() == Owner::Thread ? yi : y).store_in(Halide::MemoryType::Heap);
    enable(out, with_slots(1));
    EXPECT_THAT(run_and_count_bytes(), HoldsInts(longest));
}

TEST_P(Ragged, AsASegmentThatIsSelectedOrClampedToAlongAVar) {
    const ImageParam values = random_input(Int(32), {300});
    for (const bool is_selected : {true, false}) {
        Func segment("segment");
        segment(x) = values(x);
        out = Func("out");
        out(x, y) = is_selected ? select(x >= pointers(y) && x < pointers(y + 1), segment(x), 0)
                                : segment(max(min(x, end - 1), min(start, 299)));
        expected = reference(out, {300, rows});
        GetParam() == Owner::Block    ? out.gpu_blocks(y)
        : GetParam() == Owner::Thread ? out.gpu_tile(y, yo, yi, threads, guard)
                                      : out.parallel(y);
        segment.compute_at(out, GetParam() == Owner::Thread ? yi : y).store_in(global);
        enable(out, with_slots(1));
        EXPECT_THAT(run_and_count_bytes(), HoldsInts(86));  // the longest within the 300
    }
}

TEST_P(Ragged, AsASegmentUnderAnRfactor) {
    const RVar group("group");
    const RVar member("member");
    f(x) = x * 3;
    r.where(r < end - start);
    g(y) += f(start + r);
    out(x, y) = g(y) + x;
    schedule(GetParam(), {f});
    g.update().split(r, group, member, 4).rfactor(member, z).compute_at(g, y).vectorize(z).update().vectorize(z);
    enable(out, with_slots(1));
    EXPECT_THAT(run_and_count_bytes(), HoldsInts(longest));
}

TEST_P(Ragged, ByASelectAroundAGather) {
    const ImageParam table = random_input(Int(32), {100});
    const RDom all(0, 1000);
    f(x, y) = (x + y) % 100 + 5000;
    out(x, y) = sum(select(all < lengths(y), table(f(all, y) - 5000), x));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, ByTheUnionOfTwoConsumers) {
    RDom other(0, bound);
    other.where(other < pointers(y + 1) - pointers(y) + 20);
    r.where(r < length);
    f(x, y) = x * 3 + y;
    out(x, y) = sum(f(r, y)) + sum(f(other, y)) + f(x, y);
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest + 20));
}

TEST_P(Ragged, AsASegmentWithAnUpdateAtOnePoint) {
    f(x) = x * 3;
    f(205) += 77;
    sum_where(r >= pointers(y) && r < pointers(y + 1), f(r));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, UnderABoundThatIsAParameter) {
    const Param<int> most("most", 5000);
    r = RDom(0, most);
    f(x, y) = x * 3 + y;
    sum_where(r < lengths(y), f(r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, AsASegmentOfARow) {
    f(x, y) = x * 3 + y;
    sum_where(r < end - start, f(start + r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, AsASegmentOfAFuncWithNoRows) {
    // The input is no longer than the reads of stock Halide need.
    const ImageParam values = random_input(Int(32), {bound});
    f(x) = values(x) * 3;
    sum_where(r >= pointers(y) && r < pointers(y + 1), f(r));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, InAChainThroughAnInlinedFuncAndAReduction) {
    const RDom tap(0, 3);
    Func doubled("doubled");
    f(x) = x * 3;
    doubled(x) = f(x) * 2;
    g(x) = sum(doubled(x + tap));
    sum_where(r < end - start, g(start + r));
    EXPECT_THAT(bytes_of_an_owner({f, g}), HoldsInts(2 * longest + 2));
}

TEST_P(Ragged, ThroughAWrapper) {
    ImageParam values = random_input(Int(32), {1000, rows});
    r = RDom(0, 1000);
    Func staged("staged");
    staged(x, y) = values(x, y);
    sum_where(r < length, staged(r, y));
    EXPECT_THAT(bytes_of_an_owner({staged.in()}), HoldsInts(longest));
}

TEST_P(Ragged, WithAnUpdateThatFillsIt) {
    RDom each(0, bound);
    each.where(each < length);
    f(x, y) = undef<int>();
    f(each, y) = each * 3 + y;
    sum_where(r < length, f(r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, WithAScanAHistogramAndAPureUpdate) {
    const RDom scan(1, bound - 1);
    const RDom votes(0, 50);
    f(x, y) = x % 5 + y;
    f(scan, y) += f(scan - 1, y);
    f(votes * votes % 300, y) += 1;
    f(x, y) = f(x, y) * 2 + x;
    sum_where(r < length, f(r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
}

TEST_P(Ragged, AsATuple) {
    f(x, y) = Tuple(x * 3 + y, x ^ y);
    sum_where(r < length, f(r, y)[0] - f(r, y)[1]);
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(2 * longest));
}

TEST_P(Ragged, InsideAnotherDimension) {
    f(x, z, y) = x * z + y;
    sum_where(r < length, f(r, 0, y) + f(r, 2, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(3 * longest));
}

TEST_P(Ragged, ByLengthsThatAnEarlierStageComputed) {
    const RDom slot(0, 2 * longest);
    Func counted("stage_counted");
    counted(y) = sum(cast<int>(slot < lengths(y)));
    f(x, y) = x * 3 + y;
    sum_where(r < counted(y), f(r, y));
    schedule(GetParam(), {f});
    GetParam() == Owner::Task ? counted.compute_root() : counted.compute_root().gpu_tile(y, yo, yi, 16);
    enable(out, with_slots(1));
    EXPECT_THAT(run_and_count_bytes(), HoldsInts(longest));
}

TEST_P(Ragged, ByLengthsThatChangeBetweenCalls) {
    f(x, y) = x * 3 + y;
    sum_where(r < lengths(y), f(r, y));
    const Func plain(lowering::copy_funcs({out}).front());
    schedule(GetParam(), {f});
    enable(out, with_slots(1));
    for (const int huge : {5000, 0, -7, INT32_MIN, bound + 1, INT32_MAX, 300}) {
        set_lengths([&](int row) { return row == 41 ? huge : row % 2 * std::min(huge, 1); });
        expected = reference(plain, {2, rows});
        const int64_t bytes = run_and_count_bytes();
        if (huge > 0) {
            EXPECT_THAT(bytes, HoldsInts(std::min(huge, bound))) << huge;
        } else {
            EXPECT_LE(bytes, 256) << huge;
        }
    }
}

TEST_P(Ragged, TakesNoMoreThanHalideInfers) {
    set_lengths([](int) { return bound; });
    f(x, y) = x * 3 + y;
    out(x, y) = f(clamp(x * 300, 0, length - 1), y);
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(301));
}

TEST_P(Ragged, InVectors) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    expected = reference(out, {2, rows});
    f.vectorize(x, 4);
    GetParam() == Owner::Task ? out.parallel(y)
                              : out.gpu_tile(y, yo, yi, GetParam() == Owner::Block ? 1 : threads, guard);
    f.compute_at(out, GetParam() == Owner::Task ? y : GetParam() == Owner::Block ? yo : yi).store_in(global);
    enable(out, with_slots(1));
    EXPECT_THAT(run_and_count_bytes(), HoldsInts(longest));
}

TEST_P(Ragged, UnderAnRfactor) {
    const RVar group("group");
    const RVar member("member");
    f(x, y) = x * 3 + y;
    r.where(r < pointers(y + 1) - pointers(y));
    g(y) += f(r, y);
    out(x, y) = g(y) + x;
    schedule(GetParam(), {f});
    g.update().split(r, group, member, 4).rfactor(member, z).compute_at(g, y).vectorize(z).update().vectorize(z);
    enable(out, with_slots(1));
    EXPECT_THAT(run_and_count_bytes(), HoldsInts(longest));
}

TEST_P(Ragged, GetsItsBoundInAQueryForAWorkspace) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    EXPECT_THAT(bytes_of_an_owner({f}), HoldsInts(longest));
    Workspace workspace;
    query_workspace(workspace, [&] { return out.realize({2, rows}, target()), 0; });
    EXPECT_THAT((workspace.host_bytes + workspace.device_bytes) / (GetParam() == Owner::Thread ? threads : 1),
                HoldsInts(bound));
}

std::string name_of(const testing::TestParamInfo<Owner> &owner) {
    return std::array{"PerBlock", "PerThread", "PerTask"}.at(static_cast<size_t>(owner.param));
}

INSTANTIATE_TEST_SUITE_P(, Ragged, testing::Values(Owner::Block, Owner::Thread, Owner::Task), name_of);

using RaggedBlocks = Rows;

TEST_F(RaggedBlocks, WithNoStoreInAreInSharedMemoryWhileTheLongestRowFits) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    const Func plain(lowering::copy_funcs({out}).front());
    schedule(Owner::Block, {f}, Halide::MemoryType::Auto);
    Options options;
    options.shared_limit = 48 << 10;
    enable(out, options);
    EXPECT_TRUE(computes(out, expected, gpu()));
    EXPECT_THAT(gpu_log().launches.back().shared_bytes, HoldsInts(longest));

    set_lengths([](int row) { return row == 5 ? 20000 : 1; });
    EXPECT_TRUE(computes(out, reference(plain, {2, rows}), gpu()));
    EXPECT_EQ(gpu_log().launches.back().shared_bytes, 0);
}

TEST_F(RaggedBlocks, OfSeveralRowsTakeTheLongestForEach) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    expected = reference(out, {2, rows - 1});
    out.gpu_tile(y, yo, yi, 4, guard);
    f.compute_at(out, yo).store_in(global).gpu_threads(y);
    EXPECT_TRUE(pooled_computes(out, expected, gpu(), with_slots(1)));
    EXPECT_THAT(release_pools(), HoldsInts(4 * longest));
}

TEST_F(RaggedBlocks, EndALoopWithBarriersAtTheLength) {
    f(x, y) = x * 3 + y;
    r.where(r < length);
    g(x, y) = x;
    g(x, y) = g(x, y) % 1000 * 3 + f(r, y);
    out(x, y) = g(x, y);
    schedule(Owner::Block, {f});
    g.compute_at(out, y).gpu_threads(x).update().reorder(x, r).gpu_threads(x);
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
    const auto runs_to_bound = [](const Internal::For *loop) { return Internal::is_const(loop->extent, bound); };
    EXPECT_EQ(count_nodes<Internal::For>(lowered(out, gpu()), runs_to_bound), 0);
}

}  // namespace
}  // namespace spillway::test::ragged_rows
