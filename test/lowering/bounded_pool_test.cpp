// The pool's values are right at any slot count, and its size does not follow the problem's.

#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using workloads::PipelineSchedule;

struct Workload {
    const char *name;
    Type type;
    Func (*build)(const Func &input, const Expr &radius, const PipelineSchedule &);
};

void PrintTo(const Workload &workload, std::ostream *out) {  // NOLINT(readability-identifier-naming)
    *out << workload.name;
}

class Workloads : public OnGpu, public testing::WithParamInterface<Workload> {
protected:
    Func build(const PipelineSchedule &schedule) {
        return GetParam().build(BoundaryConditions::repeat_edge(input), radius, schedule);
    }

    /** The bytes of every buffer but the input and the output. No kernel runs. */
    int64_t scratch_bytes(Func &pipeline, int width, int height) {
        release_pools();
        watch_gpu({true});
        Buffer<> output(GetParam().type, width, height);
        pipeline.realize(output, gpu());
        const auto operands = static_cast<int64_t>(output.size_in_bytes() + input.get().size_in_bytes());
        input.get().device_free();
        return gpu_log().peak_bytes - operands;
    }

    ImageParam input = random_input(GetParam().type, {50, 40});
    Param<int> radius{"radius", 3};
};

using AnySlotCount = Workloads;
using PoolSize = Workloads;

TEST_P(AnySlotCount, EqualsTheCpu) {
    // Seven tiles of each pipeline's size in a row, with a ragged end, so that no slot count divides them.
    const int tile = GetParam().type == UInt(8) ? 16 : std::string(GetParam().name) == "Blur" ? 32 : 64;
    const Buffer<> expected = build({}).realize({6 * tile + 3, 5}, cpu());
    for (const int slots : {1, 3, 0}) {
        SCOPED_TRACE(slots);
        EXPECT_TRUE(pooled_computes(build({PipelineSchedule::Fused}), expected, gpu(), with_slots(slots)));
        EXPECT_TRUE(slots == 0 || gpu_log().launches.back().blocks == slots);
        EXPECT_TRUE(pooled_computes(build({PipelineSchedule::FusedOnCpu}), expected, cpu(), with_slots(slots)));
    }
}

TEST_P(PoolSize, StaysTheSameAndFarBelowHeap) {
    radius.set(256);
    Func pooled = build({PipelineSchedule::Fused});
    enable(pooled);
    Func heap = build({PipelineSchedule::Fused, Halide::MemoryType::Heap});
    const int64_t at_4k = scratch_bytes(pooled, 3840, 2160);
    const int64_t at_16k = scratch_bytes(pooled, 16384, 16384);
    const int64_t heap_at_16k = scratch_bytes(heap, 16384, 16384);
    std::cout << GetParam().name << ": the pool takes " << at_16k << " bytes, and Heap " << heap_at_16k << "\n";
    EXPECT_GT(at_4k, 0);
    EXPECT_EQ(at_4k, at_16k);
    EXPECT_GE(heap_at_16k, 50 * at_16k);
}

template<int Stages>
Func chain(const Func &input, const Expr & /*radius*/, const PipelineSchedule &schedule) {
    return workloads::stencil_chain(input, Stages, 2, schedule);
}

Func median(const Func &input, const Expr & /*radius*/, const PipelineSchedule &schedule) {
    return workloads::median(input, schedule);
}

INSTANTIATE_TEST_SUITE_P(, AnySlotCount,
                         testing::Values(Workload{"Chain", UInt(32), chain<4>},
                                         Workload{"Blur", UInt(32), workloads::box_blur},
                                         Workload{"Median", UInt(8), median}),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, PoolSize,
                         testing::Values(Workload{"Chain", UInt(32), chain<12>},
                                         Workload{"Blur", UInt(32), workloads::box_blur},
                                         Workload{"Median", UInt(8), median}),
                         testing::PrintToStringParamName());

using Grids = OnGpu;

TEST_F(Grids, OfOneToThreeDimensions) {
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        SCOPED_TRACE(dimensions);
        Func f;
        Func g;
        f(x, y, z) = x + 100 * y + 10000 * z;
        g(x, y, z) = f(x - 1, y, z) + f(x + 1, y + 1, z + 1);
        const Buffer<> expected = reference(g, {19, 7, 3});
        g.tile({x, y, z}, {xo, yo, zo}, {xi, yi, zi}, {4, 4, 2}, guard).gpu_threads(xi, yi, zi);
        const std::vector<Var> blocks = {xo, yo, zo};
        std::for_each(blocks.begin(), blocks.begin() + dimensions, [&](const Var &block) { g.gpu_blocks(block); });
        f.compute_at(g, xo).store_in(global).gpu_threads(x, y, z);
        EXPECT_TRUE(pooled_computes(g, expected, gpu()));
    }
}

TEST_F(Grids, WithNoThreadLoop) {
    Func f;
    Func g;
    f(x, y) = x * y;
    g(x, y) = f(x, y) + f(x + 9, y);
    const Buffer<> expected = reference(g, {60, 7});
    g.gpu_blocks(y);
    for (const Halide::MemoryType memory : {global, Halide::MemoryType::Auto}) {
        f.compute_at(g, y).store_in(memory);
        EXPECT_TRUE(pooled_computes(g, expected, gpu()));
    }
}

}  // namespace
}  // namespace spillway::test
