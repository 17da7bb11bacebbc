// spillway::Generator: its GeneratorParams, autoschedulers, and targets that have no pool.

#include <filesystem>

#include "lowering/pass.h"
#include "support/halide_test.h"

namespace spillway::test {
namespace {

class Stencils : public spillway::Generator<Stencils>, Vars {
public:
    GeneratorParam<bool> is_global{"is_global", true};
    GeneratorParam<bool> by_rows{"by_rows", false};
    Output<Buffer<uint32_t, 2>> out{"out"};

    void generate() {
        Func source("source");
        Func stage("stage");
        Func first("first");
        source(x, y) = cast<uint32_t>(x * 3 + y * y);
        first(x, y) = around(source);
        stage(x, y) = around(first);
        out(x, y) = around(stage);
        out.set_estimates({{0, 512}, {0, 512}});
        spillway_options.max_slots = 3;
        if (!using_autoscheduler()) {
            first.compute_root();
            out.gpu_tile(x, y, xo, yo, xi, yi, 8, 8);
            stage.compute_at(out, xo).gpu_threads(x, y).store_in(is_global ? global : Halide::MemoryType::Heap);
            if (by_rows) {
                stage.compute_at(out, yi).serial(y);
            }
            if (is_global) {
                stage.store_root();
            }
        }
    }

private:
    Expr around(const Func &f) {
        Expr total = cast<uint32_t>(0);
        for (int tap = 0; tap < 9; tap++) {
            total += f(x + tap % 3 - 1, y + tap / 3 - 1) * (2 * tap + 1);
        }
        return total;
    }
};

class Generators : public OnGpu {
protected:
    static Internal::AbstractGeneratorPtr make(const GeneratorContext &context, const GeneratorParamsMap &params = {}) {
        Internal::AbstractGeneratorPtr generator = Stencils::create(context, "stencils", "Stencils");
        generator->set_generatorparam_values(params);
        return generator;
    }

    static Buffer<> run(const GeneratorParamsMap &params) {
        Buffer<> result = make(GeneratorContext(gpu()), params)->build_pipeline().realize({64, 64}, gpu())[0];
        result.copy_to_host();
        return result;
    }

    static int calls_to_runtime(const Module &module) {
        return count_nodes<Internal::Call>(module.get_conceptual_stmt(), [](const Internal::Call *op) {
            return Internal::starts_with(op->name, "spillway");
        });
    }
};

TEST_F(Generators, TheBuildOverridesEachOption) {
    const Buffer<> stock = run({{"spillway_enable", "false"}});
    EXPECT_EQ(gpu_log().launches.back().blocks, 64);
    EXPECT_EQ(release_pools(), 0);

    const auto launch_with = [&](const GeneratorParamsMap &params) {
        EXPECT_TRUE(same_values(run(params), stock));
        return gpu_log().launches.back();
    };
    EXPECT_EQ(launch_with({}).blocks, 3);
    EXPECT_EQ(launch_with({{"spillway_max_slots", "5"}, {"spillway_max_threads", "50"}}).blocks, 5);
    EXPECT_EQ(gpu_log().launches.back().threads, 32);
    EXPECT_EQ(
        launch_with({{"spillway_max_slots", "5"}, {"spillway_kernels", "out.max_slots:2,out.max_threads:20"}}).blocks,
        2);
    EXPECT_EQ(gpu_log().launches.back().threads, 20);
    EXPECT_EQ(launch_with({{"spillway_max_slots", "0"}, {"spillway_max_pool_bytes", "512"}}).blocks, 1);
    EXPECT_EQ(launch_with({{"is_global", "false"}, {"spillway_adopt_heap", "true"}}).blocks, 3);

    const GeneratorParamsMap others = {
        {"spillway_shared_limit", "7"}, {"spillway_automatic_spill", "false"}, {"spillway_launch_bounds", "false"}};
    Pipeline pipeline = make(GeneratorContext(gpu()), others)->build_pipeline();
    const Options &options = lowering::find_pass(pipeline.custom_lowering_passes())->options;
    EXPECT_EQ(options.shared_limit, 7);
    EXPECT_FALSE(options.automatic_spill);
    EXPECT_FALSE(options.launch_bounds);
}

TEST_F(Generators, TurnedOffStillShareAFuncAlongARowOfThreads) {
    EXPECT_TRUE(same_values(run({{"spillway_enable", "false"}, {"by_rows", "true"}}), run({})));
}

TEST_F(Generators, TurnedOffNeedNoRuntime) {
    EXPECT_EQ(calls_to_runtime(make(GeneratorContext(gpu()), {{"spillway_enable", "false"}})->build_module("f")), 0);
    EXPECT_GT(calls_to_runtime(make(GeneratorContext(gpu()))->build_module("f")), 0);
}

TEST_F(Generators, FallBackToHeapWithAWarning) {
    for (const Target::Feature api : {Target::Metal, Target::Vulkan, Target::WebGPU, Target::D3D12Compute}) {
        testing::internal::CaptureStderr();
        const Module module = make(GeneratorContext(cpu().with_feature(api)))->build_module("f");
        EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::ContainsRegex("Warning.*stage.*Heap"));
        EXPECT_EQ(calls_to_runtime(module), 0);
    }
}

TEST_F(Generators, EnableWhatTheAutoschedulerEmits) {
    load_plugin(SPILLWAY_AUTOSCHEDULER);
    const AutoschedulerParams autoscheduler("Mullapudi2016", {{"experimental_gpu_schedule", "1"}});
    const Internal::TemporaryFile plan("plan", ".txt");
    const std::string prefix = std::filesystem::path(plan.pathname()).replace_extension();
    const Module module =
        make(GeneratorContext(gpu(), autoscheduler),
             {{"spillway_shared_limit", "1"}, {"spillway_max_threads", "64"}, {"spillway_explain", prefix}})
            ->build_module("scheduled");
    ASSERT_NE(module.get_auto_scheduler_results(), nullptr);
    EXPECT_EQ(module.get_auto_scheduler_results()->autoscheduler_params.name, "Mullapudi2016");
    EXPECT_THAT(module.get_auto_scheduler_results()->schedule_source, HasSubstr("compute_at"));
    const std::vector<char> table = Internal::read_entire_file(plan.pathname());
    EXPECT_THAT(std::string(table.begin(), table.end()), AllOf(HasSubstr("spilled"), HasSubstr("stride over")));
    std::filesystem::remove(prefix + ".json");
    std::filesystem::remove(prefix + ".svg");

    // As build_module does, but for JIT.
    const Internal::AbstractGeneratorPtr generator =
        make(GeneratorContext(gpu(), autoscheduler), {{"spillway_shared_limit", "1"}});
    Pipeline pipeline = generator->build_pipeline();
    pipeline.apply_autoscheduler(gpu(), generator->context().autoscheduler_params());
    Buffer<> result = pipeline.realize({512, 512}, gpu())[0];
    result.copy_to_host();
    EXPECT_EQ(gpu_log().launches.back().blocks, 3);
    EXPECT_TRUE(same_values(
        result, make(GeneratorContext(cpu(), autoscheduler))->build_pipeline().realize({512, 512}, cpu())[0]));
}

}  // namespace
}  // namespace spillway::test
