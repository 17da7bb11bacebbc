// Spillway compiles and launches a pipeline's CUDA kernels itself.

#include <regex>

#include "support/halide_test.h"

namespace spillway::test {
namespace {

using testing::Not;

class Offloaded : public OnCuda {
protected:
    Offloaded() {
        f(x) = x * x + wide + narrow;
        out(x) = f(x) + f(x + reach);
        expected = reference(out, {256});
    }

    void fuse(int threads) {
        out.gpu_tile(x, xo, xi, threads);
        f.compute_at(out, xo).split(x, x, xt, threads, guard).gpu_threads(xt);
    }

    Param<int> reach{"reach", 20000}, wide{"wide", 3};
    Param<uint8_t> narrow{"narrow", 5};
    Func f{"f"}, out{"out"};
    Buffer<> expected;
};

/** Doubles what the kernel stores to the output, through an argument that it did not have, and drops another. */
class ChangeArguments : public Internal::IRMutator {
    using IRMutator::visit;

    Internal::Stmt visit(const Internal::For *op) override {
        const Internal::Stmt loop = IRMutator::visit(op);
        return op->for_type == Internal::ForType::GPUBlock ? Internal::LetStmt::make("a_two", cast<int16_t>(2), loop)
                                                           : loop;
    }

    Internal::Stmt visit(const Internal::Store *op) override {
        const Expr factor = Internal::starts_with(op->name, "out") ? Internal::Variable::make(Int(16), "a_two") : 1;
        const Expr value = op->value.type() == Int(32) ? mutate(op->value) * cast<int>(factor) : op->value;
        return Internal::Store::make(op->name, value, op->index, op->param, op->predicate, op->alignment);
    }

    Expr visit(const Internal::Variable *op) override {
        return Internal::starts_with(op->name, "wide") ? 3 : Expr(op);
    }
};

TEST_F(Offloaded, ACustomPassChangesAKernelOnceWhetherItIsAddedBeforeOrAfterEnable) {
    fuse(32);
    expected.as<int>().for_each_value([](int &value) { value *= 2; });
    for (const bool is_before : {true, false}) {
        Func enabled(out.function());
        is_before ? enabled.add_custom_lowering_pass(new ChangeArguments) : void();
        enable(enabled);
        is_before ? void() : enabled.add_custom_lowering_pass(new ChangeArguments);
        EXPECT_TRUE(computes(enabled, expected, cuda())) << is_before;
        EXPECT_GT(gpu_log().launches.back().shared_bytes, 48 << 10);
    }
}

TEST_F(Offloaded, KernelsAreForTheTargetOfEachCompileAndDeclareTheirBoundsAndSharedMemory) {
    fuse(96);
    enable(out);
    for (const auto &[feature, name] :
         {std::pair(Target::CUDACapability50, "sm_50"), {Target::CUDACapability86, "sm_86"}}) {
        const std::string ptx = compiled_ptx(out, cpu().with_feature(Target::CUDA).with_feature(feature));
        EXPECT_THAT(ptx, AllOf(HasSubstr(std::string(".target ") + name), HasSubstr(".extern .shared"),
                               Not(HasSubstr("call")), Not(HasSubstr(".extern .func"))));
        const auto count = [&](const char *pattern) {
            const std::regex regex(pattern);
            return std::distance(std::sregex_iterator(ptx.begin(), ptx.end(), regex), {});
        };
        EXPECT_EQ(count("\\.entry"), 2);
        EXPECT_EQ(count("\\.maxntid 96, 1, 1"), 2);
    }
}

TEST_F(Offloaded, ALargeBlockWithNoLaunchBoundLimitsItsRegisters) {
    Options options;
    options.launch_bounds = false;
    for (const int threads : {256, 288}) {
        Func simple;
        simple(x) = x;
        enable(simple.gpu_tile(x, xo, xi, threads), options);
        const std::string ptx = compiled_ptx(simple, cuda());
        EXPECT_THAT(ptx, Not(HasSubstr(".maxntid")));
        EXPECT_EQ(ptx.find(".maxnreg 168") != std::string::npos, threads > 256);
    }
}

TEST_F(Offloaded, ABlockOfOneThreadKeepsTheBarriersThatOrderItsAccesses) {
    fuse(32);
    Options options;
    options.max_threads = 1;
    enable(out, options);
    EXPECT_THAT(compiled_ptx(out, cuda()),
                AllOf(HasSubstr(".maxntid 1, 1, 1"), testing::ContainsRegex("bar(rier)?\\.sync")));
}

TEST_F(Offloaded, HalideCanShowThePtxAsHtml) {
    fuse(32);
    enable(out);
    const Internal::TemporaryFile page("pipeline", ".html");
    EXPECT_EQ(error_of([&] { out.compile_to_lowered_stmt(page.pathname(), out.infer_arguments(), HTML, cuda()); }), "");
    const std::vector<char> html = Internal::read_entire_file(page.pathname());
    EXPECT_THAT(std::string(html.begin(), html.end()), HasSubstr("maxntid"));
}

TEST_F(Offloaded, AModuleIsLoadedOnce) {
    if (interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter counts modules";
    }
    fuse(32);
    enable(out);
    const int64_t before = interpreter()->modules_loaded;
    for (const int far : {20000, 100000, 1}) {
        reach.set(far);
        out.realize({256 * 32}, cuda());
    }
    EXPECT_EQ(interpreter()->modules_loaded, before + 1);
}

TEST_F(Offloaded, AFuncCanUseAnInstructionOfTheTable) {
    const auto pair_of = [](const Expr &low, const Expr &high) {
        const auto bits = [](const Expr &whole) { return reinterpret<uint32_t>(cast<float>(whole)) >> 16; };
        return bits(low) | bits(high) << 16;
    };
    const Expr fused = ptx("fma.rn.bf16x2", {pair_of(x, 2), pair_of(3, x), pair_of(1, wide)});
    Func got;
    Func wanted;
    got(x) = ptx("prmt.b32", {fused, 0, 0x1032}) + ptx("fma.rn.f16x2", {0x3C003C00, 0x40004200, 0});
    wanted(x) = pair_of(2 * x + wide, 3 * x + 1) + 0x40004200;
    EXPECT_TRUE(pooled_computes(got.vectorize(x, 2).gpu_tile(x, xo, xi, 16), reference(wanted, {64}), cuda()));

    enable(got);
    EXPECT_THAT(error_of([&] { compiled_ptx(got, cpu().with_feature(Target::CUDA)); }), HasSubstr("cuda_capability_"));
}

/** A warp has 16 x 8 of the product, in the fragments of the PTX manual. */
TEST_F(Offloaded, TensorCoresMultiplyDenseMatrices) {
    constexpr int depth = 48;
    const auto a = [](const Expr &row, const Expr &k) { return cast<float>((row * 7 + k * k * 3 + row * k) % 13 - 6); };
    const auto b = [](const Expr &k, const Expr &column) {
        return cast<float>((k * 5 + column * column * k) % 11 - 4);
    };
    const RDom k(0, depth);
    Func wanted;
    wanted(x, y) = sum(a(y, k) * b(k, x));
    for (const std::string type : {"f16", "bf16"}) {
        const auto pair = [&](const Expr &low, const Expr &high) {
            const auto bits = [&](const Expr &value) {
                return type == "f16" ? cast<uint32_t>(reinterpret<uint16_t>(cast<float16_t>(value)))
                                     : reinterpret<uint32_t>(value) >> 16;
            };
            return bits(low) | bits(high) << 16;
        };
        const Var lane("lane");
        const RDom step(0, depth / 16);
        const Expr first = step * 16 + lane % 4 * 2;
        const auto of_a = [&](int down, int along) {
            return pair(a(yo * 16 + lane / 4 + down, first + along), a(yo * 16 + lane / 4 + down, first + along + 1));
        };
        const auto of_b = [&](int along) {
            return pair(b(first + along, xo * 8 + lane / 4), b(first + along + 1, xo * 8 + lane / 4));
        };
        Func sums;
        const auto so_far = [&](int word) { return sums(lane, xo, yo)[word]; };
        sums(lane, xo, yo) = {0.0F, 0.0F, 0.0F, 0.0F};
        std::string instruction = "mma.sync.aligned.m16n8k16.row.col.f32.";
        instruction.append(type).append(".").append(type).append(".f32");
        sums(lane, xo, yo) = ptx_tuple(instruction, {of_a(0, 0), of_a(8, 0), of_a(0, 8), of_a(8, 8), of_b(0), of_b(8),
                                                     so_far(0), so_far(1), so_far(2), so_far(3)});
        Func got;
        got(x, y) = mux(y % 16 / 8 * 2 + x % 2, Tuple(sums(y % 8 * 4 + x % 8 / 2, x / 8, y / 16)));
        got.gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
        sums.compute_root().gpu_blocks(xo, yo).gpu_threads(lane).update().gpu_blocks(xo, yo).gpu_threads(lane);
        const Target target = cuda().with_feature(Target::CUDACapability80);
        EXPECT_TRUE(pooled_computes(got, reference(wanted, {16, 32}), target));

        enable(got);
        EXPECT_EQ(Internal::split_string(compiled_ptx(got, target), "\tmma.sync").size(), 2);
    }
}

TEST_F(Offloaded, AnInstructionThatIsMisusedIsAnError) {
    EXPECT_THAT(error_of([&] { ptx_tuple("prmt.b32", {x, x, x}); }), HasSubstr("only mma.sync"));
    EXPECT_THAT(error_of([&] { ptx("exit", {}); }), AllOf(HasSubstr("no instruction exit"), HasSubstr("prmt.b32")));
    EXPECT_THAT(error_of([&] { ptx("prmt.b32", {x, x}); }), HasSubstr("takes 3 operands"));
    EXPECT_THAT(error_of([&] { ptx("prmt.b32", {x, x, cast<int64_t>(x)}); }), HasSubstr("32 bits"));
    Func on_host;
    on_host(x) = ptx("prmt.b32", {x, x, x});
    enable(on_host);
    EXPECT_THAT(error_of([&] { on_host.compile_jit(cuda()); }), HasSubstr("outside a CUDA kernel"));
}

}  // namespace
}  // namespace spillway::test
