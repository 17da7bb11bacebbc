// Funcs with no store_in stay in shared memory while they fit, and move to the pool when they don't.

#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

using Memory = Halide::MemoryType;
using workloads::PipelineSchedule;

Options with_limit(int bytes) {
    Options options = with_slots(3);
    options.shared_limit = bytes;
    return options;
}

int count_kernels(const Internal::Stmt &pipeline) {
    struct Counter : Internal::IRVisitor {
        using IRVisitor::visit;
        void visit(const Internal::For *op) override {
            const bool is_kernel = op->for_type == Internal::ForType::GPUBlock;
            kernels += is_kernel && op->name.find(".sizing.") == std::string::npos ? 1 : 0;
            if (!is_kernel) {
                IRVisitor::visit(op);
            }
        }
        int kernels = 0;
    } counter;
    pipeline.accept(&counter);
    return counter.kernels;
}

/** `hot` is 160 bytes that a block reads 256 times, and `cold` is 1024 bytes that it reads 24 times. */
class Spill : public OnGpu {
protected:
    void define(bool hot_first) {
        for (Func *stage : hot_first ? std::vector{&hot, &cold} : std::vector{&cold, &hot}) {
            *stage =
                Func(std::string(stage == (hot_first ? &hot : &cold) ? "a_" : "b_") + (stage == &hot ? "hot" : "cold"));
            (*stage)(x) = x * x + (stage == &hot ? 1 : 2);
        }
        const RDom tap(0, 33);
        const Expr from_hot = sum(hot(x + tap));
        const Expr from_cold = cold(x) + cold(x + 1) + cold(x + 248);
        out = Func("out");
        out(x) = hot_first ? from_hot + from_cold : from_cold + from_hot;
        expected = reference(out, {56});
        out.gpu_tile(x, xo, xi, 8);
        for (Func stage : {hot, cold}) {
            stage.compute_at(out, xo).split(x, x, xt, 8).gpu_threads(xt);
        }
    }

    testing::AssertionResult is_right(const Options &options) {
        release_pools();
        return pooled_computes(out, expected, gpu(), options);
    }

    static test::GpuLaunch launch() {
        return gpu_log().launches.back();
    }

    Func hot, cold, out;
    Buffer<> expected;
};

TEST_F(Spill, AKernelThatFitsKeepsItsGridAndTakesNoPool) {
    define(true);
    EXPECT_TRUE(is_right(with_limit(160 + 1024)));
    EXPECT_EQ(launch().blocks, 7);
    EXPECT_EQ(launch().shared_bytes, 160 + 1024);
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Spill, TheColdFuncGoesFirstWhicheverIsDefinedFirst) {
    for (const bool hot_first : {true, false}) {
        define(hot_first);
        EXPECT_TRUE(is_right(with_limit(1100)));  // room for either, but not for both
        EXPECT_EQ(launch().shared_bytes, 160);
        EXPECT_EQ(release_pools(), 3 * 1024);
    }
}

TEST_F(Spill, AColdFuncThatIsNotLiveAtThePeakStays) {
    Func early("early");
    Func narrow("narrow");
    Func large("large");
    const RDom tap(0, 300);
    early(x) = x;
    narrow(x) = early(7 - x) * 2;
    hot = Func("hot");
    hot(x) = narrow((x + 1) % 8) + x;
    large(x) = hot(x % 40) + hot((x + 1) % 40);
    out(x) = sum(large(x + tap));
    expected = reference(out, {56});
    out.gpu_tile(x, xo, xi, 8);
    for (Func stage : {early, narrow, hot, large}) {
        stage.compute_at(out, xo).split(x, x, xt, 8, guard).gpu_threads(xt);
    }
    EXPECT_TRUE(is_right(with_limit(1000)));
    EXPECT_EQ(launch().shared_bytes, (40 + 8) * 4);
    EXPECT_EQ(release_pools(), 3 * 1280);
}

TEST_F(Spill, EverythingGoesIfNeedBe) {
    define(true);
    EXPECT_TRUE(is_right(with_limit(100)));
    EXPECT_EQ(launch().shared_bytes, 0);
}

TEST_F(Spill, GpuSharedStaysOrIsAnError) {
    define(true);
    cold.store_in(Memory::GPUShared);
    EXPECT_TRUE(is_right(with_limit(1100)));
    EXPECT_EQ(launch().shared_bytes, 1024);
    EXPECT_THAT(is_right(with_limit(1000)).message(),
                AllOf(HasSubstr(cold.name() + " (1024 bytes)"), HasSubstr("the limit is 1000"), HasSubstr("Global")));
}

TEST_F(Spill, CanBeTurnedOff) {
    define(true);
    Options options = with_limit(1100);
    options.automatic_spill = false;
    EXPECT_THAT(is_right(options).message(),
                AllOf(HasSubstr(hot.name()), HasSubstr(cold.name()), HasSubstr("automatic_spill")));
    options.shared_limit = 0;
    EXPECT_TRUE(is_right(options));
}

TEST_F(Spill, HeapIsLeftAloneUnlessAdopted) {
    define(true);
    cold.store_in(Memory::Heap);
    Options options = with_slots(3);
    EXPECT_TRUE(is_right(options));
    EXPECT_EQ(gpu_log().created.back(), 7 * 1024);
    EXPECT_EQ(release_pools(), 0);
    options.adopt_heap = true;
    EXPECT_TRUE(is_right(options));
    EXPECT_EQ(release_pools(), 3 * 1024);
}

TEST_F(Spill, AThreadsArrayMovesOnlyIfItIsLargeOrOfRunTimeSize) {
    const Param<int> run_time("run_time", 4);
    for (const Expr &length : {Expr(33), Expr(1024), Expr(1025), Expr(run_time)}) {
        const RDom tap(0, length);
        Func scratch;
        scratch(x) = x * x;
        out = Func();
        out(x) = sum(scratch(x + tap));
        expected = reference(out, {56});
        out.gpu_tile(x, xo, xi, 8);
        scratch.compute_at(out, xi);
        EXPECT_TRUE(is_right({}));
        EXPECT_EQ(release_pools() == 0, Internal::can_prove(length <= 1024)) << length;
        Options never;
        never.automatic_spill = false;
        EXPECT_TRUE(is_right(never));
        EXPECT_EQ(release_pools() == 0, Internal::is_const(length)) << length;
    }
}

TEST_F(Spill, KnownSizesAndAKnownLimitNeedOneVersion) {
    define(true);
    EXPECT_EQ(count_kernels(lowered(out, cuda())), 1);
    EXPECT_EQ(count_kernels(lowered(out, opencl(), with_limit(500))), 1);
    EXPECT_EQ(count_kernels(lowered(out, opencl())), 1);
}

TEST_F(Spill, AChainOfFixedSizeIsOneKernelIfItFitsAndOtherwiseTwo) {
    for (const auto &[tile, kernels] : {std::pair(32, 1), {96, 2}}) {
        std::vector<Func> stages(6);
        for (size_t i = 0; i < stages.size(); i++) {
            stages[i](x, y) = i == 0 ? x * y : stages[i - 1](x - 2, y - 2) + stages[i - 1](x + 2, y + 2);
        }
        out = stages.back().tile(x, y, xo, yo, x, y, tile, tile).gpu_blocks(xo, yo);
        for (Func &stage : stages) {
            stage.fuse(x, y, z).split(z, zo, zi, 512, guard).gpu_threads(zi);
            if (&stage != &stages.back()) {
                stage.compute_at(out, xo);
            }
        }
        EXPECT_EQ(count_kernels(lowered(out, cuda())), kernels);
    }
}

TEST_F(Spill, RunTimeSizesNeedOneMoreVersionThanFuncsUpToACap) {
    for (const auto &[funcs, versions] : {std::pair(1, 2), {3, 4}, {12, 5}}) {
        Param<int> reach("reach");
        out = Func();
        std::vector<Func> stages(static_cast<size_t>(funcs));
        Expr total = 0;
        for (Func &stage : stages) {
            stage(x) = x * x;
            total += stage(x) + stage(x + reach);
        }
        out(x) = total;
        out.gpu_tile(x, xo, xi, 8);
        for (Func &stage : stages) {
            stage.compute_at(out, xo).split(x, x, xt, 8, guard).gpu_threads(xt);
        }
        EXPECT_EQ(count_kernels(lowered(out, opencl())), versions);
        reach.set_estimate(10);
        EXPECT_EQ(count_kernels(lowered(out, opencl())), 2) << "nothing spills at that estimate";
    }
}

class TooLargeForSharedMemory : public OnGpu {
protected:
    static constexpr int limit = 48 << 10;

    /** Stock Halide asks for more than the limit, which a real device refuses, and we stay within it. */
    static void expect_spills(const std::function<Func(const PipelineSchedule &)> &build,
                              const std::vector<int> &sizes) {
        const Buffer<> expected = build({}).realize(sizes, cpu());
        Func stock = build({PipelineSchedule::Fused, Memory::Auto});
        {
            Buffer<> unused = make_buffer(expected.type(), sizes);
            watch_gpu({true});
            stock.realize(unused, gpu());
            EXPECT_GT(gpu_log().launches.back().shared_bytes, limit);
        }
        watch_gpu();
        EXPECT_TRUE(pooled_computes(stock, expected, gpu(), with_limit(limit)));
        EXPECT_LE(gpu_log().launches.back().shared_bytes, limit);
        EXPECT_GT(release_pools(), 0);
    }

    /** Computed, since a dry run would leave a real input's device copy unfilled. */
    Func noise(Type type, int scale = 1) {
        Func values;
        values(x, y) = cast(type, (x * 7 + y * 13 + x * y) % 17) / scale;
        return values;
    }
};

TEST_F(TooLargeForSharedMemory, AChainOfTwelveStencils) {
    expect_spills([&](const PipelineSchedule &s) { return workloads::stencil_chain(noise(UInt(32)), 12, 2, s); },
                  {64, 64});
}

TEST_F(TooLargeForSharedMemory, AttentionOverRowsOf9000) {
    const Func operand = noise(Float(32), 16);
    expect_spills(
        [&](const PipelineSchedule &s) { return workloads::attention(operand, operand, operand, 4, 9000, s); }, {4, 4});
}

TEST_F(TooLargeForSharedMemory, NonLocalMeans) {
    expect_spills([&](const PipelineSchedule &s) { return workloads::non_local_means(noise(Float(32)), 3, s); },
                  {35, 16});
}

}  // namespace
}  // namespace spillway::test
