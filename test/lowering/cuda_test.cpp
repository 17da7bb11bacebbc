// The CUDA output passes ptxas, which the interpreter knows nothing of.

#include <filesystem>
#include <regex>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipelines/fault_schedules.h"
#include "pipelines/pipelines.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

std::string ptx_of(Func output, const Options &options = {}) {
    enable(output, options);
    return compiled_ptx(output, cuda());
}

TEST(PtxOfBytes, HidesOnlyComparisonsAndWideningsThatCouldBeOfSignedBytes) {
    const auto is_hidden = [](const Expr &value, const Var &x) {
        Func out;
        out(x) = value;
        out.gpu_tile(x, Var(), Var(), 32);
        return count_nodes<Internal::Call>(lowered(out, cuda()), [](const Internal::Call *op) {
                   return op->is_intrinsic(Internal::Call::bitwise_xor);
               }) > 0;
    };
    const ImageParam bytes(UInt(8), 1);
    const ImageParam shorts(Int(16), 1);
    const Var x;
    const Expr average = cast<uint8_t>((cast<uint16_t>(bytes(x)) + bytes(x + 1) + 1) / 2);
    EXPECT_FALSE(is_hidden(cast<int16_t>(bytes(x)) - cast<int16_t>(average), x));
    EXPECT_FALSE(is_hidden(select(shorts(x) < shorts(x + 1), bytes(x), 0), x));
    EXPECT_TRUE(is_hidden(cast<int16_t>(bytes(x)) - cast<int16_t>(bytes(x + 1) + 128), x));
    EXPECT_TRUE(is_hidden(select(bytes(x) < bytes(x + 1), shorts(x), 0), x));
}

class Ptx : public testing::Test, public Vars {
protected:
    void SetUp() override {
        if (!std::filesystem::exists(SPILLWAY_PTXAS)) {
            GTEST_SKIP() << "ptxas is not installed";
        }
    }

    static bool assembles(const std::string &ptx) {
        const Internal::TemporaryFile source("kernel", ".ptx");
        const Internal::TemporaryFile binary("kernel", ".cubin");
        Internal::write_entire_file(source.pathname(), ptx.data(), ptx.size());
        std::vector<std::string> words = {SPILLWAY_PTXAS, "-arch=sm_80", source.pathname(), "-o", binary.pathname()};
        const std::array<char *, 6> argv = {words[0].data(), words[1].data(), words[2].data(), words[3].data(),
                                            words[4].data()};
        pid_t child = 0;
        int status = -1;
        return ptx.find(".entry") != std::string::npos &&
               posix_spawn(&child, argv[0], nullptr, nullptr, argv.data(), environ) == 0 &&
               waitpid(child, &status, 0) == child && status == 0;
    }
};

TEST_F(Ptx, OfTheWorkloadsAssembles) {
    const Func words = BoundaryConditions::repeat_edge(ImageParam(UInt(32), 2));
    const Func bytes = BoundaryConditions::repeat_edge(ImageParam(UInt(8), 2));
    for (const Halide::MemoryType memory : {global, Halide::MemoryType::Auto}) {
        const workloads::PipelineSchedule fused{workloads::PipelineSchedule::Fused, memory};
        EXPECT_TRUE(assembles(ptx_of(workloads::stencil_chain(words, 4, 2, fused))));
        EXPECT_TRUE(assembles(ptx_of(workloads::box_blur(words, Param<int>(), fused))));
        EXPECT_TRUE(assembles(ptx_of(workloads::median(bytes, fused))));
    }
}

TEST_F(Ptx, OfHeapsFaultsAssembles) {
    for (const workloads::FaultSchedule &fault : workloads::fault_schedules()) {
        EXPECT_TRUE(assembles(ptx_of(fault.build(global).output))) << fault.name;
    }
}

TEST_F(Ptx, OfGuardedVectorsOf64BitsAssembles) {
    Func out("out");
    out(x) = cast<uint64_t>(x) * 3;
    out.vectorize(x, 4, guard).gpu_tile(x, xo, xi, 8, guard);
    EXPECT_TRUE(assembles(ptx_of(out)));
}

TEST_F(Ptx, KeepsAThreadsWideAccessesWide) {
    const RDom step(0, 16);
    Func f("f");
    Func out("out");
    f(x, y) = cast<float>(x * y);
    out(x, y) = 0.0F;
    out(x, y) += f(step * 4 + x, y);
    out.output_buffer().dim(0).set_min(0);
    out.bound(x, 0, 4).vectorize(x).update().reorder(x, step, y).vectorize(x).gpu_tile(y, yo, yi, 32);
    out.output_buffer().dim(1).set_stride(4).set_min(0);
    f.compute_at(out, yi).store_in(global).vectorize(x, 4);
    const std::string ptx = ptx_of(out);
    EXPECT_TRUE(assembles(ptx));
    EXPECT_THAT(ptx, testing::ContainsRegex("ld(\\.v2\\.[ub]64|\\.v4\\.[fub]32)"));
    // The only narrow ones are the store and the load that pass a claim to the block.
    const std::regex narrow("(ld|st)(\\.global)?\\.[fub]32");
    EXPECT_EQ(std::distance(std::sregex_iterator(ptx.begin(), ptx.end(), narrow), {}), 2);
}

TEST_F(Ptx, LoadsFromThePoolAgainAfterABarrier) {
    Func f("f");
    Func out("out");
    f(x) = x * x;
    out(x) = f(x) * 3;
    out.gpu_tile(x, xo, xi, 8);
    f.compute_at(out, xo).store_in(global).gpu_threads(x);
    EXPECT_THAT(ptx_of(out), testing::ContainsRegex("bar\\.sync.*\tld\\.b32.*st\\.global"));
}

class PtxWithLanes : public Ptx {
protected:
    PtxWithLanes() {
        tile(x, y) = x + y;
        shuffled(x, y) = tile(x, y) * 2;
        scratch(z, x, y) = shuffled(x, y) + shuffled(x + 1, y) + shuffled(x + 32, y) + z;
        const RDom step(0, 100);
        out(x, y) = sum(scratch((step * x) % 100, x, y));
        out.split(x, xo, xi, 32).gpu_blocks(xo, y).gpu_lanes(xi);
        shuffled.compute_at(out, xo)
            .store_in(Halide::MemoryType::Register)
            .split(x, xo, xi, 32)
            .unroll(xo)
            .gpu_lanes(xi);
        scratch.compute_at(out, xi).store_in(global);
    }

    Func tile{"tile"}, shuffled{"shuffled"}, scratch{"scratch"}, out{"out"};
};

TEST_F(PtxWithLanes, KeepsWarpStorageWhenOnlyThreadsPool) {
    const std::string ptx = ptx_of(out);
    EXPECT_TRUE(assembles(ptx));
    EXPECT_THAT(ptx, testing::Not(HasSubstr(".shared")));
}

TEST_F(Ptx, OfThreadsAndLanesThatStrideAssembles) {
    Func f("f");
    Func out("out");
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x, y + 90);
    out.tile(x, y, xo, yo, xi, yi, 16, 8).gpu_blocks(xo, yo).gpu_threads(yi).gpu_lanes(xi);
    f.compute_at(out, xo).gpu_threads(y).gpu_lanes(x);
    for (const Halide::MemoryType memory : {Halide::MemoryType::Auto, global}) {
        f.store_in(memory);
        EXPECT_TRUE(assembles(ptx_of(out)));
    }
}

TEST_F(PtxWithLanes, RunsLanesAsThreadsWhenTheBlockPools) {
    tile.compute_at(out, xo).store_in(global).split(x, xo, xi, 32).gpu_lanes(xi);
    const std::string ptx = ptx_of(out);
    EXPECT_TRUE(assembles(ptx));
    EXPECT_THAT(ptx, AllOf(HasSubstr("st.shared"), HasSubstr("bar.sync")));
}

class LanesBesideOtherStages : public Ptx {
protected:
    std::string table() {
        EXPECT_TRUE(assembles(ptx_of(out)));
        return explain(out.set_estimates({{0, 64}, {0, 64}}), cuda(), Device()).table();
    }

    Func f{"f"}, g{"g"}, out{"out"};
};

TEST_F(LanesBesideOtherStages, LeaveOnlyTheirOwnKernelToHalide) {
    f(x, y) = x + y;
    g(x, y) = x * y;
    out(x, y) = g(x, y) + g(x + 1, y);
    out(x, y) += f(x, y) + f(x + 1600, y + 40) + g(x + 2, y);
    out.split(x, xo, xi, 32).gpu_blocks(xo, y).gpu_lanes(xi).update().gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
    f.compute_at(out, xo).gpu_threads(y);
    g.compute_at(out, xo);
    EXPECT_THAT(table(), AllOf(HasSubstr("spilled"), testing::Not(HasSubstr("would fail"))));
}

TEST_F(LanesBesideOtherStages, ReachAcrossComputeWith) {
    Func for_f("for_f");
    Func for_g("for_g");
    for_f(x, y) = x + y;
    for_g(x, y) = x - y;
    f(x, y) = for_f(x, y) + for_f(x + 1, y);
    g(x, y) = for_g(x, y) + for_g(x + 1, y);
    out(x, y) = f(x, y) + g(x, y);
    f.compute_root().split(x, xo, xi, 32).gpu_blocks(xo, y).gpu_lanes(xi);
    g.compute_root().split(x, xo, xi, 32).gpu_blocks(xo, y).gpu_threads(xi).compute_with(f, xo);
    for_f.compute_at(f, xo);
    for_g.compute_at(g, xo);
    EXPECT_THAT(table(), HasSubstr("Halide places for_g"));
}

TEST_F(LanesBesideOtherStages, RunAsThreadsIfWarpsMayShareAPrivateFunc) {
    f(x, y) = x + y;
    out(x, y) = f(x, y) + f(x, y + 1);
    out.tile(x, y, xo, yo, xi, yi, 32, 4).gpu_blocks(xo, yo).gpu_threads(yi).gpu_lanes(xi);
    f.compute_at(out, xo).store_in(Halide::MemoryType::Register).gpu_threads(y).gpu_lanes(x);
    EXPECT_THAT(table(), HasSubstr("uses 640 of"));
}

}  // namespace
}  // namespace spillway::test
