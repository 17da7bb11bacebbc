// What `explain` says of ragged Funcs.

#include "lowering/ragged_rows.h"

namespace spillway::test::ragged_rows {
namespace {

class RaggedPlan : public Rows {
protected:
    MemoryPlan plan() {
        return explain(out.set_estimates({{0, 2}, {0, rows}}), gpu(), Device());
    }

    FuncPlan plan_of_f(const MemoryPlan &found) const {
        const std::vector<FuncPlan> &funcs = found.launches.back().funcs;
        return *std::find_if(funcs.begin(), funcs.end(), [&](const FuncPlan &func) { return func.func == f.name(); });
    }

    void expect_bound_because(const std::string &reason) {
        const MemoryPlan found = plan();
        EXPECT_GE(plan_of_f(found).bytes, bound * 4);
        EXPECT_THAT(plan_of_f(found).raggedness, HasSubstr(reason));
        EXPECT_THAT(found.table(), HasSubstr(reason));
        EXPECT_TRUE(pooled_computes(out, expected, gpu()));
    }
};

TEST_F(RaggedPlan, ReadsTheLengthsThatAreSet) {
    f(x, y) = x * 3 + y;
    sum_where(r < end - start, f(start + r, y));
    schedule(Owner::Block, {f});
    const MemoryPlan found = plan();
    EXPECT_THAT(plan_of_f(found).bytes, HoldsInts(longest));
    EXPECT_THAT(plan_of_f(found).raggedness, HasSubstr("has 100 elements"));
    EXPECT_FALSE(found.launches.front().is_measured);
    EXPECT_EQ(found.peak_bytes, rows * plan_of_f(found).bytes);
    EXPECT_GE(found.peak_bytes_in_heap, rows * bound * 4);
    EXPECT_GE(found.peak_bytes_at_root, rows * bound * 4);

    pointers.reset();
    const MemoryPlan without = explain(out, gpu(), Device());
    EXPECT_THAT(plan_of_f(without).bytes, HoldsInts(bound));
    EXPECT_THAT(plan_of_f(without).raggedness, HasSubstr("set_estimate"));
    EXPECT_TRUE(without.launches.front().is_measured);
}

TEST_F(RaggedPlan, FindsALengthInAnInlinedMask) {
    Func mask("mask");
    mask(x, y) = x < lengths(y);
    f(x, y) = x * 3 + y;
    sum_where(mask(r, y), f(r, y));
    schedule(Owner::Block, {f});
    EXPECT_THAT(plan_of_f(plan()).bytes, HoldsInts(longest));
}

TEST_F(RaggedPlan, LeavesAThreadsSmallRowPrivate) {
    r = RDom(0, 200);
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    expected = reference(out, {2, rows});
    f.compute_at(out.gpu_blocks(y).gpu_threads(x), x);
    EXPECT_TRUE(pooled_computes(out, expected, gpu()));
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(RaggedPlan, PrefersAnEstimate) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    schedule(Owner::Block, {f});
    f.set_estimate(x, 0, 3000);
    EXPECT_THAT(plan_of_f(plan()).bytes, HoldsInts(3000));
}

TEST_F(RaggedPlan, SaysThatAReadGoesPastTheLength) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y) + f(x * (bound - 1), y));
    schedule(Owner::Block, {f});
    expect_bound_because("reads it past the length");
}

TEST_F(RaggedPlan, SaysThatTheLengthIsComputedInTheLaunch) {
    const RDom slot(0, 2 * longest);
    Func counted("stage_counted");
    counted(y) = sum(cast<int>(slot < lengths(y)));
    f(x, y) = x * 3 + y;
    sum_where(r < counted(y), f(r, y));
    schedule(Owner::Block, {f});
    counted.compute_at(out, y);
    expect_bound_because("computed in the same launch");
}

TEST_F(RaggedPlan, SaysThatTheScheduleHasFixedItsExtent) {
    f(x, y) = x * 3 + y;
    sum_where(r < length, f(r, y));
    schedule(Owner::Block, {f});
    f.bound(x, 0, bound);
    expect_bound_because("its schedule bounds x");
}

}  // namespace
}  // namespace spillway::test::ragged_rows
