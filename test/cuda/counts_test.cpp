// The interpreter counts what a kernel does.

#include "cuda/planted.h"

namespace spillway::test {
namespace {

TEST_F(Planted, InstructionsAndSectorsAreCounted) {
    // Each warp runs the preamble's two, five more and a return. Half of the first skips the store.
    EXPECT_EQ(run("mul.wide.u32 %rd3, %r0, 16; add.s64 %rd3, %rd0, %rd3; ld.global.b32 %r2, [%rd3];\n"
                  "setp.ge.s32 %p1, %r0, 16; mov.b32 %r3, 0; @%p1 st.global.b8 [%rd2+709], %r3;",
                  {1, 40}),
              "");
    using testing::FieldsAre;
    const auto loads = testing::ElementsAre(testing::Pair(buffer, FieldsAre(16 + 4, 40 * 4)));
    EXPECT_THAT(spillway_cuda_interpreter()->launches.back(),
                FieldsAre("planted", 1, 40, 1024, 2 * 8, 16 + 4, 3 + 2, 16 + 8, loads, 0, 0, 8, 32));
}

TEST_F(Planted, BankConflictsAreCounted) {
    const auto turns = [&](int stride, const std::string &store) {
        EXPECT_EQ(run("mul.wide.u32 %rd3, %r0, " + std::to_string(stride) + "; st.shared." + store + ";", {1, 32}), "");
        const LaunchCounts &counts = spillway_cuda_interpreter()->launches.back();
        return std::pair(counts.shared_turns, counts.bank_conflicts);
    };
    using testing::Pair;
    EXPECT_THAT(turns(0, "b32 [%rd3], %r1"), Pair(1, 0));
    EXPECT_THAT(turns(2, "b16 [%rd3], %r1"), Pair(1, 0));
    EXPECT_THAT(turns(12, "b32 [%rd3], %r1"), Pair(1, 0));
    EXPECT_THAT(turns(32, "b32 [%rd3], %r1"), Pair(8, 7));
    EXPECT_THAT(turns(16, "v4.b32 [%rd3], {%r1, %r1, %r1, %r1}"), Pair(4, 0));
    EXPECT_THAT(turns(32, "v4.b32 [%rd3], {%r1, %r1, %r1, %r1}"), Pair(8, 4));
}

TEST_F(Planted, TheBusiestWarpIsCounted) {
    EXPECT_EQ(run("setp.lt.u32 %p0, %r0, 32; @%p0 bra done; add.s32 %r2, %r0, 1; add.s32 %r2, %r2, 1;\ndone:", {3}),
              "");
    const LaunchCounts &counts = spillway_cuda_interpreter()->launches.back();
    EXPECT_EQ(counts.instructions, 3 * (5 + 7));
    EXPECT_EQ(counts.busiest_warp_instructions, 7);
}

}  // namespace
}  // namespace spillway::test
