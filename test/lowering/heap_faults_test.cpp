// Each schedule that breaks MemoryType::Heap is right in the pool, and in shared memory as we pack it.

#include "support/fault_schedules.h"
#include "workloads/pipelines.h"

namespace spillway::test {
namespace {

class HeapFault : public OnOpenCl, public testing::WithParamInterface<FaultSchedule> {};

TEST_P(HeapFault, InThePool) {
    const Scheduled scheduled = GetParam().build(global);
    EXPECT_TRUE(pooled_computes(scheduled.output, scheduled.expected, opencl()));
}

TEST_P(HeapFault, WithNoStoreIn) {
    const Scheduled scheduled = GetParam().build(Halide::MemoryType::Auto);
    EXPECT_TRUE(pooled_computes(scheduled.output, scheduled.expected, opencl()));
}

INSTANTIATE_TEST_SUITE_P(, HeapFault, testing::ValuesIn(fault_schedules()), testing::PrintToStringParamName());

using LargeProblem = OnOpenCl;

/** Heap needs more than 2^31 elements for this, and overflows its index. */
TEST_F(LargeProblem, MedianOfA4096By2160Image) {
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(8), {4096, 2160}));
    const Buffer<> expected = workloads::median(input, {workloads::Schedule::FusedOnCpu, Halide::MemoryType::Auto})
                                  .realize({4096, 2160}, cpu());
    EXPECT_TRUE(pooled_computes(workloads::median(input, {workloads::Schedule::Fused}), expected, opencl(), {}));
}

TEST_F(LargeProblem, SlotsPastTheIndexRangeAreDropped) {
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(8), {8, 8}));
    Func median = workloads::median(input, {workloads::Schedule::Fused});
    enable(median, with_slots(INT32_MAX));
    watch_opencl({true});
    Buffer<uint8_t> output(4096, 2160);
    median.realize(output, opencl());
    constexpr int64_t slot_bytes = int64_t{256} * 256;
    EXPECT_EQ(opencl_log().launches.back().blocks, INT32_MAX / slot_bytes);
}

}  // namespace
}  // namespace spillway::test
