// Slots claim their blocks from a counter.

#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using testing::ElementsAre;

class Claims : public OnGpu {
protected:
    void define(const Expr &value, int slots = 3) {
        Func f("f");
        f(x, y) = x + y;
        out(x, y) = f(x, y) + f(x + 1, y) - 2 * (x + y) - 1 + value;
        out.gpu_blocks(y).gpu_threads(x);
        f.compute_at(out, y).store_in(global).gpu_threads(x);
        enable(out, with_slots(slots));
    }

    /** Of each block's last thread. */
    std::vector<int> run(int blocks, const Target &target = gpu()) {
        Buffer<int> result = out.realize({40, blocks}, target);
        std::vector<int> values(static_cast<size_t>(blocks));
        std::generate(values.begin(), values.end(), [&, row = 0]() mutable { return result(39, row++); });
        return values;
    }

    Func out{"out"};
};

TEST_F(Claims, NeedNothingMoreOnARepeatedCall) {
    define(y * 7);
    watch_gpu();
    run(9);
    EXPECT_THAT(gpu_log().created, testing::Contains(counter_bytes(3)));
    for (const int blocks : {9, 4, 3, 200, 1, 9}) {
        Buffer<int> result(40, blocks);
        result.device_malloc(gpu());
        watch_gpu();
        out.realize(result, gpu());
        EXPECT_THAT(gpu_log().created, ElementsAre());
        EXPECT_EQ(gpu_log().copies, 0);
        EXPECT_EQ(gpu_log().launches.size(), 1U);
        result.copy_to_host();
        result.for_each_element([&](int column, int row) { ASSERT_EQ(result(column, row), row * 7); });
    }
}

TEST_F(Claims, HaveACounterThatGrowsWithTheSlotsAndGoesWithThePool) {
    define(y, 2);
    Func first = std::exchange(out, Func("out"));
    define(y, 5);
    watch_gpu();
    first.realize({400, 9}, gpu());
    EXPECT_THAT(run(7), ElementsAre(0, 1, 2, 3, 4, 5, 6));
    release_pools();
    EXPECT_EQ(gpu_log().live_bytes, 0);
}

/** The interpreter runs each slot to its end before the next, which is as uneven as slots can be. */
class ClaimsInTurn : public Claims {
protected:
    void SetUp() override {
        Claims::SetUp();
        if (!on_cuda() || interpreter() == nullptr) {
            GTEST_SKIP() << "only the interpreter runs one slot at a time";
        }
        define(Internal::Call::make(Int(32), "llvm.nvvm.read.ptx.sreg.ctaid.x", {}, Internal::Call::Extern));
    }
};

TEST_F(ClaimsInTurn, GoToTheSlotThatIsFree) {
    for (const int blocks : {7, 5, 100}) {
        const std::vector<int> slots = run(blocks);
        std::vector<int> expected = {0, 1, 2};
        expected.resize(slots.size(), slots.back());
        EXPECT_EQ(slots, expected);
    }
}

TEST_F(ClaimsInTurn, CostLittleMoreThanHeapWhereEveryBlockHasASlot) {
    const auto instructions_in = [&](Halide::MemoryType memory) {
        const ImageParam input = random_input(UInt(32), {8, 8});
        Func chain = workloads::stencil_chain(BoundaryConditions::repeat_edge(input), 2, 1,
                                              {workloads::PipelineSchedule::Fused, memory});
        enable(chain);
        chain.realize({128, 128}, gpu());
        return static_cast<double>(interpreter()->launches.back().instructions);
    };
    EXPECT_NEAR(instructions_in(global) / instructions_in(Halide::MemoryType::Heap), 1, 0.05);
}

TEST_F(ClaimsInTurn, GoToTheSlotThatIsFreeOnAnOldTargetToo) {
    const std::vector<int> slots = run(7, cpu().with_feature(Target::CUDA).with_feature(Target::CUDACapability50));
    EXPECT_EQ(std::count(slots.begin(), slots.end(), slots.back()), 5);
}

TEST_F(ClaimsInTurn, AreFixedSharesInAWorkspace) {
    Buffer<uint8_t> memory(1 << 12);
    memory.device_malloc(gpu());
    Workspace workspace;
    workspace.device = memory.raw_buffer()->device;
    workspace.device_bytes = memory.width();
    with_workspace(workspace, [&] {
        EXPECT_THAT(run(7), ElementsAre(0, 1, 2, 0, 1, 2, 0));
        return 0;
    });
}

}  // namespace
}  // namespace spillway::test
