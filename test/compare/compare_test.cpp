// spillway::compare counts what the OpenCL API sees, and reports each failure as a row.

#include <spillway/compare.h>

#include <csignal>

#include <nlohmann/json.hpp>

#include "compare/values.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

constexpr int compared_width = 256;
constexpr int compared_reach = 1000;

/** `place` schedules the stage in the output's tiles of 32. */
Func two_taps(const std::function<void(Func stage, Func out, const Vars &)> &place, int offset = 0) {
    const Vars v;
    Func stage("stage");
    Func out("two_taps");
    stage(v.x) = v.x * v.x + offset;
    out(v.x) = stage(v.x) + stage(v.x + compared_reach);
    out.split(v.x, v.xo, v.xi, 32);
    place(stage, out, v);
    return out;
}

Func unscheduled_taps(int offset = 0) {
    return two_taps([](const Func &, const Func &, const Vars &) {}, offset);
}

std::function<Func()> taps_in_blocks(Halide::MemoryType memory) {
    return [memory] {
        return two_taps([memory](Func stage, Func out, const Vars &v) {
            out.gpu_blocks(v.xo).gpu_threads(v.xi);
            stage.compute_at(out, v.xo).store_in(memory).split(v.x, v.xo, v.xt, 32, guard).gpu_threads(v.xt);
        });
    };
}

using Compare = OnGpu;

TEST_F(Compare, CountsLaunchesAndScratch) {
    const auto at_root = [] {
        return two_taps([](Func stage, Func out, const Vars &v) {
            out.gpu_blocks(v.xo).gpu_threads(v.xi);
            stage.compute_root().gpu_tile(v.x, v.xo, v.xi, 8);
        });
    };
    const std::vector<Measurement> rows = compare(unscheduled_taps(),
                                                  {{"root", at_root, std::nullopt},
                                                   {"heap", taps_in_blocks(Halide::MemoryType::Heap), std::nullopt},
                                                   {"pool", taps_in_blocks(global), with_slots(2)},
                                                   {"shared", taps_in_blocks(Halide::MemoryType::Auto)}},
                                                  {compared_width}, gpu())
                                              .rows;
    const auto counts = [](int64_t bytes, int launches, int allocations) {
        return testing::FieldsAre("two_taps", testing::_, "", testing::Gt(0), bytes, launches, allocations,
                                  testing::Gt(0));
    };
    constexpr int64_t tile_bytes = int64_t{32 + compared_reach} * 4;
    EXPECT_THAT(rows, testing::ElementsAre(counts(int64_t{compared_width + compared_reach} * 4, 2, 1),
                                           counts(8 * tile_bytes, 1, 1),
                                           counts(2 * ((tile_bytes + 127) / 128 * 128), 1, 0), counts(0, 1, 0)));
}

TEST_F(Compare, SaysWhyAVariantHasNoTime) {
    Options tight;
    tight.shared_limit = 100;
    const std::string awkward = "<\"&\xff>";
    const Comparison comparison = compare(unscheduled_taps(),
                                          {{awkward, [] { return unscheduled_taps(); }},
                                           {"wrong", [] { return unscheduled_taps(1); }},
                                           {"too large", taps_in_blocks(Halide::MemoryType::GPUShared), tight},
                                           {"not enabled", taps_in_blocks(global), std::nullopt},
                                           {"throws", []() -> Func { throw std::runtime_error("two\nlines"); }}},
                                          {compared_width}, gpu());
    const nlohmann::json rows = nlohmann::json::parse(comparison.json()).at("rows");
    EXPECT_EQ(rows.at(0).at("variant"), "<\"&\uFFFD>");
    EXPECT_EQ(rows.at(0).at("problem"), "");
    EXPECT_EQ(rows.at(1).at("problem"), "256 of 256 values are wrong, from element 0");
    EXPECT_THAT(rows.at(2).at("problem"), HasSubstr("the limit is 100"));
    EXPECT_NE(rows.at(3).at("problem"), "");
    EXPECT_THAT(comparison.table(), HasSubstr("two lines\n"));
    EXPECT_THAT(comparison.svg(), AllOf(HasSubstr("&#60;&#34;&#38;"), testing::Not(HasSubstr("wrong"))));
    EXPECT_THROW(comparison.write("/dev/null/report"), std::runtime_error);
    EXPECT_THAT(error_of([] {
                    compare(unscheduled_taps(), {}, {4, 4}, cpu());
                }),
                HasSubstr("a positive size for each"));
}

TEST(CompareOnCpu, SeesThatThePoolAllocatesNothingPerTask) {
    const auto in_tasks = [](Halide::MemoryType memory) {
        return [memory] {
            return two_taps([memory](Func stage, Func out, const Vars &v) {
                stage.compute_at(out.parallel(v.xo), v.xo).store_in(memory);
            });
        };
    };
    const Comparison comparison = compare(
        unscheduled_taps(), {{"heap", in_tasks(Halide::MemoryType::Heap), std::nullopt}, {"pool", in_tasks(global)}},
        {compared_width}, cpu());
    EXPECT_EQ(comparison.rows.at(0).allocations, compared_width / 32);
    EXPECT_EQ(comparison.rows.at(1).allocations, 0);
    EXPECT_GT(comparison.rows.at(1).scratch_bytes, compared_reach * 4);
}

TEST(CompareOnCpu, ChecksEveryOutputOfAPipeline) {
    const auto pair = [](int offset) {
        return [offset] { return Pipeline({unscheduled_taps(), unscheduled_taps(offset)}); };
    };
    const Comparison comparison =
        compare(pair(0)(), {{"same", pair(0)}, {"other", pair(1)}, {"none", {}}}, {compared_width}, cpu(), {"a pair"});
    EXPECT_EQ(comparison.rows.at(0).pipeline, "a pair");
    EXPECT_EQ(comparison.rows.at(0).problem, "");
    EXPECT_THAT(comparison.rows.at(1).problem, HasSubstr("256 of 256 values are wrong"));
    EXPECT_THAT(comparison.rows.at(2).problem, HasSubstr("no defined Func"));
}

extern "C" int spillway_test_crash(int x) {
    return x < 0 ? x : raise(SIGSEGV);
}

TEST(CompareOnCpu, GivesACrashARowAndTimesTheOthers) {
    // A new process, since earlier tests have started threads.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const auto compare_and_print = [] {
        const auto in_parallel = [] {
            return two_taps([](const Func &, Func out, const Vars &v) { out.parallel(v.xo); });
        };
        const auto crashing = [] {
            const Var x;
            Func out;
            out(x) = Internal::Call::make(Int(32), "crash", {x}, Internal::Call::Extern);
            Pipeline pipeline(out.parallel(x));
            pipeline.set_jit_externs({{"crash", JITExtern(spillway_test_crash)}});
            return pipeline;
        };
        std::string started;
        CompareOptions options;
        options.progress = [&](const std::string &name) { started += name; };
        const Comparison found = compare(in_parallel(), {{"a", in_parallel}, {"b", crashing}, {"c", in_parallel}},
                                         {compared_width}, cpu(), options);
        for (const Measurement &row : found.rows) {
            std::cerr << (row.seconds > 0 ? "timed" : row.problem) << "; ";
        }
        // Halide's threads work again afterwards.
        std::cerr << started << ' ' << Buffer<int>(in_parallel().realize({compared_width}))(0);
        std::_Exit(0);
    };
    EXPECT_EXIT(compare_and_print(), testing::ExitedWithCode(0),
                "timed; crashed: Segmentation fault; timed; ababcac 1000000");
}

TEST(CompareValues, AllowsRoundingButNotInfOrNaN) {
    const auto differs = [](auto zero, float found, float expected) {
        using T = decltype(zero);
        std::array<T, 3> ours = {T(60000.0F), T(INFINITY), T(found)};
        std::array<T, 3> theirs = {T(60000.0F), T(INFINITY), T(expected)};
        const Buffer<T> reference(theirs.data(), 3);
        return !comparing::difference(*Buffer<T>(ours.data(), 3).raw_buffer(), *reference.raw_buffer(),
                                      comparing::typical_magnitude(*reference.raw_buffer()), 0.01)
                    .empty();
    };
    const auto check = [&](auto zero) {
        EXPECT_FALSE(differs(zero, -2.03F, -2));
        EXPECT_FALSE(differs(zero, -NAN, NAN));
        EXPECT_TRUE(differs(zero, -2, 2));
        EXPECT_TRUE(differs(zero, 3.5F, 2));
        EXPECT_TRUE(differs(zero, NAN, 2));
        EXPECT_TRUE(differs(zero, 2, INFINITY));
    };
    check(0.0);
    check(0.0F);
    check(float16_t());
    check(bfloat16_t());
}

}  // namespace
}  // namespace spillway::test
