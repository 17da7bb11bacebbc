// Each schedule that breaks MemoryType::Heap is right in the pool, and in shared memory as we pack it.

#include "pipelines/fault_schedules.h"
#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using workloads::fault_schedules;

class HeapFault : public OnGpu, public testing::WithParamInterface<workloads::FaultSchedule> {
protected:
    static void expect_right(Halide::MemoryType memory) {
        workloads::Scheduled scheduled = GetParam().build(memory);
        Buffer<> &input = scheduled.on_device;
        if (input.defined()) {
            input.set_host_dirty();
            ASSERT_EQ(input.copy_to_device(gpu()), 0);
            std::fill_n(input.raw_buffer()->host, input.size_in_bytes(), 0);
            input.set_device_dirty();
            input.raw_buffer()->host = scheduled.has_host_copy ? input.raw_buffer()->host : nullptr;
        }
        EXPECT_TRUE(pooled_computes(scheduled.output, scheduled.expected, gpu()));
    }
};

TEST_P(HeapFault, InThePool) {
    expect_right(global);
}

TEST_P(HeapFault, WithNoStoreIn) {
    expect_right(Halide::MemoryType::Auto);
}

INSTANTIATE_TEST_SUITE_P(, HeapFault, testing::ValuesIn(fault_schedules()), testing::PrintToStringParamName());

using LargeProblem = OnGpu;

/** Heap needs more than 2^31 elements for this, and overflows its index. */
TEST_F(LargeProblem, MedianOfA4096By2160Image) {
    if (on_cuda() && interpreter() != nullptr) {
        GTEST_SKIP() << "this takes the interpreter minutes; the GPU bundle's checks run it";
    }
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(8), {4096, 2160}));
    const Buffer<> expected =
        workloads::median(input, {workloads::PipelineSchedule::FusedOnCpu, Halide::MemoryType::Auto})
            .realize({4096, 2160}, cpu());
    EXPECT_TRUE(pooled_computes(workloads::median(input, {workloads::PipelineSchedule::Fused}), expected, gpu(), {}));
}

TEST_F(LargeProblem, SlotsPastTheIndexRangeAreDropped) {
    const Func input = BoundaryConditions::repeat_edge(random_input(UInt(8), {8, 8}));
    Func median = workloads::median(input, {workloads::PipelineSchedule::Fused});
    enable(median, with_slots(INT32_MAX));
    watch_gpu({true});
    Buffer<uint8_t> output(4096, 2160);
    median.realize(output, gpu());
    constexpr int64_t slot_bytes = int64_t{256} * 256;
    EXPECT_EQ(gpu_log().launches.back().blocks, INT32_MAX / slot_bytes);
}

}  // namespace
}  // namespace spillway::test
