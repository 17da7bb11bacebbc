// What spillway::enable keeps, leaves alone and refuses.

#include "lowering/pass.h"
#include "lowering/prepare/trial.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

class Enable : public OnGpu {
protected:
    Enable() {
        f(x) = x * x;
        g(x) = f(x) + f(x + 1);
        expected = reference(g, {100});
    }

    void schedule_on_gpu() {
        g.gpu_tile(x, xo, xi, 8, guard);
        f.compute_at(g, xo).store_in(global).gpu_threads(x);
    }

    std::string enabling_error(const Options &options = {}) {
        return error_of([&] { enable(g, options); });
    }

    Func f{"producer"}, g{"consumer"};
    Buffer<> expected;
};

extern "C" int spillway_test_triple(int value) {
    return 3 * value;
}

TEST_F(Enable, LeavesTheFuncsForOtherPipelines) {
    schedule_on_gpu();
    Func first = g;
    Func second = g;
    enable(first, with_slots(1));
    EXPECT_EQ(f.function().schedule().memory_type(), global);
    EXPECT_TRUE(g.custom_lowering_passes().empty());
    enable(second, with_slots(3));
    EXPECT_TRUE(computes(first, expected, gpu()));
    EXPECT_TRUE(computes(second, expected, gpu()));
    ASSERT_EQ(gpu_log().launches.size(), 2U);
    EXPECT_EQ(gpu_log().launches[0].blocks, 1);
    EXPECT_EQ(gpu_log().launches[1].blocks, 3);
}

TEST_F(Enable, KeepsRequirementsExternsHandlersAndPasses) {
    struct CountingPass : Internal::IRMutator {
        using IRMutator::mutate;
        Internal::Stmt mutate(const Internal::Stmt &s) override {
            runs++;
            return s;
        }
        int runs = 0;
    };
    static std::string reported;
    Param<int> scale("scale");
    Func h("h");
    h(x) = Internal::Call::make(Int(32), "triple", {g(x)}, Internal::Call::PureExtern) * scale;
    g.compute_at(h.parallel(x), x).store_in(global);

    Pipeline pipeline(h);
    pipeline.add_requirement(scale > 0, "scale must be positive");
    pipeline.set_jit_externs({{"triple", JITExtern(spillway_test_triple)}});
    pipeline.jit_handlers().custom_error = [](JITUserContext *, const char *message) { reported = message; };
    auto *pass = new CountingPass;
    pipeline.add_custom_lowering_pass(pass);
    enable(pipeline);

    scale.set(2);
    const Buffer<int> result = pipeline.realize({4}, cpu());
    EXPECT_EQ(result(3), (9 + 16) * 3 * 2);
    EXPECT_EQ(pass->runs, 1);
    scale.set(0);
    pipeline.realize({4}, cpu());
    EXPECT_THAT(reported, HasSubstr("scale must be positive"));
}

TEST_F(Enable, WorksThroughACallable) {
    schedule_on_gpu();
    enable(g);
    Buffer<int> result(100);
    ASSERT_EQ(g.compile_to_callable({}, gpu())(result), 0);
    result.copy_to_host();
    EXPECT_TRUE(same_values(result, expected));
}

TEST_F(Enable, OnePassServesSeveralTargets) {
    schedule_on_gpu();
    enable(g);
    EXPECT_EQ(error_of([&] { g.compile_to_module({}, "for_cuda", cuda()); }), "");
    EXPECT_TRUE(computes(g, expected, gpu()));
    EXPECT_GT(release_pools(), 0);
}

TEST_F(Enable, RefusesToEnableTwice) {
    schedule_on_gpu();
    enable(g);
    EXPECT_THAT(enabling_error(), AllOf(HasSubstr("consumer"), HasSubstr("once")));
    Pipeline rewrapped(g);
    EXPECT_THAT(error_of([&] { enable(rewrapped); }), AllOf(HasSubstr("producer"), HasSubstr("original Funcs")));
    EXPECT_TRUE(computes(g, expected, gpu()));
}

TEST_F(Enable, RefusesAFuncWithNoStorageOfOurs) {
    f.store_in(global);
    EXPECT_THAT(enabling_error(), AllOf(HasSubstr("producer"), HasSubstr("compute_at")));
    f.compute_root().memoize();
    EXPECT_THAT(enabling_error(), AllOf(HasSubstr("producer"), HasSubstr("memoize")));
    f.store_in(Halide::MemoryType::Auto);
    g.store_in(global);
    EXPECT_THAT(enabling_error(), AllOf(HasSubstr("consumer"), HasSubstr("output")));
}

TEST_F(Enable, RefusesBadArguments) {
    EXPECT_THAT(enabling_error(with_slots(-1)), HasSubstr("negative"));
    Func undefined("undefined");
    EXPECT_THAT(error_of([&] { enable(undefined); }), HasSubstr("no definition"));
    Pipeline empty;
    EXPECT_THAT(error_of([&] { enable(empty); }), HasSubstr("no outputs"));
}

TEST_F(Enable, RefusesGlobalOnOtherGpuApis) {
    schedule_on_gpu();
    EXPECT_THAT(error_of([&] { lowered(g, cpu().with_feature(Target::Metal)); }),
                AllOf(HasSubstr("producer"), HasSubstr("only OpenCL and CUDA")));
}

TEST_F(Enable, AKernelWithoutThePassFailsToCompile) {
    schedule_on_gpu();
    EXPECT_THAT(error_of([&] { g.compile_jit(gpu()); }), HasSubstr("producer"));
    enable(g);
    EXPECT_THAT(error_of([&] { Pipeline(g).compile_jit(gpu()); }), HasSubstr("producer"));
}

/** docs/directive.md quotes these. */
TEST_F(Enable, HalidesErrorsWithoutThePassAreThoseDocumented) {
    schedule_on_gpu();
    EXPECT_THAT(error_of([&] { g.compile_jit(gpu()); }), HasSubstr("must live in shared or heap memory"));
    enable(g);
    for (const Target &target : {opencl(), cuda()}) {
        EXPECT_THAT(error_of([&] { Pipeline(g).compile_to_module({}, "dropped", target); }),
                    HasSubstr("has a dynamic size"));
    }
}

TEST_F(Enable, AfterSerializing) {
    schedule_on_gpu();
    for (const Halide::MemoryType memory : {global, MemoryType::GlobalContiguous, MemoryType::GlobalInterleaved}) {
        f.store_in(memory);
        std::vector<uint8_t> bytes;
        serialize_pipeline(serializable(Pipeline(g)), bytes);
        EXPECT_EQ(f.function().schedule().memory_type(), memory);

        Func read = deserialize_pipeline(bytes, {}).outputs().front();
        EXPECT_THAT(error_of([&] { read.compile_jit(gpu()); }), HasSubstr("must live in shared or heap memory"));
        enable(read, with_slots(3));
        EXPECT_EQ(lowering::find_pass(read.custom_lowering_passes())->marks.at(f.name()).requested, memory);
        EXPECT_TRUE(computes(read, expected, gpu()));
        EXPECT_GT(release_pools(), 0);
    }
    enable(g);
    EXPECT_THAT(error_of([&] { serializable(Pipeline(g)); }), HasSubstr("after reading them back"));
    EXPECT_THAT(error_of([&] { serializable(Pipeline()); }), HasSubstr("no outputs"));
}

TEST_F(Enable, GlobalOutsideAnyParallelLoopIsOrdinaryStorage) {
    f.compute_root().store_in(global).gpu_tile(x, xo, xi, 8, guard);
    EXPECT_TRUE(pooled_computes(g, expected, gpu()));
    EXPECT_EQ(release_pools(), 0);
}

TEST_F(Enable, JudgesAWrapperByTheReadsThatReachItWhenItDecidesOnATrial) {
    const Param<int> stride;
    for (const bool is_linear : {true, false}) {
        Func reader;
        reader(x) = f(x) + f(is_linear ? x + 1 : x * stride);
        reader.split(x, xo, x, 64, guard).split(x, xi, xt, 2, guard).gpu_blocks(xo).gpu_threads(xi);
        const Func wrapper = f.in(reader).compute_at(reader, xt);
        for (const bool is_unrolled : {false, true}) {
            is_unrolled ? reader.unroll(xt) : reader.serial(xt);
            const std::vector<Internal::Function> outputs =
                Internal::deep_copy({reader.function()}, Internal::build_environment({reader.function()})).first;
            lowering::LoopNest nest(outputs);
            lowering::KnownSpreads spreads;
            EXPECT_EQ(lowering::may_trip_halide(nest, nest.funcs().at(wrapper.name()), false, spreads), !is_linear);
        }
    }
}

}  // namespace
}  // namespace spillway::test
