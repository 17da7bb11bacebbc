#include <sstream>

#include <spillway/runtime.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

Schedule chosen(const Pattern &pattern, Pass pass, int batch, const LayerOptions &options = {}) {
    return Layer(Matrix(pattern), options).plan(pass, batch).schedule;
}

void run(Layer &layer, Pass pass, int batch) {
    operands_for(layer, Tensor(batch, layer.inputs()), Tensor(batch, layer.outputs())).run(layer, pass);
}

TEST(Planner, FollowsThePatternAndTheBatch) {
    const Pattern full = uneven_pattern(512, 512, 1, 1);
    LayerOptions sparse_only;
    sparse_only.allow_dense = false;
    LayerOptions blocks;
    blocks.block = {8, 8};
    for (const Pass pass : all_passes) {
        EXPECT_EQ(chosen(full, pass, 256), Schedule::Dense) << pass;
        EXPECT_NE(chosen(full, pass, 256, sparse_only), Schedule::Dense) << pass;
        EXPECT_EQ(chosen(uneven_pattern(4096, 4096, 0.1, 1), pass, 256), Schedule::Partitions) << pass;
        EXPECT_EQ(chosen(uneven_pattern(512, 512, 0.1, 1, blocks.block), pass, 256, blocks), Schedule::Blocks) << pass;
    }
    EXPECT_EQ(chosen(uneven_pattern(512, 512, 0.05, 1), Pass::Forward, 1), Schedule::Lanes);
}

TEST(Planner, KeepsNoPlanPastWhatItDependsOn) {
    Layer layer(Matrix(uneven_pattern(512, 512, 0.02, 1)));
    const Schedule usual = layer.plan(Pass::Forward, 256).schedule;
    EXPECT_NE(layer.plan(Pass::Forward, 1).schedule, usual);
    layer.force(Pass::Forward, Schedule::Dense);
    EXPECT_EQ(layer.plan(Pass::Forward, 256).schedule, Schedule::Dense);
    EXPECT_NE(layer.plan(Pass::GradA, 256).schedule, Schedule::Dense);
    layer.force(Pass::Forward, Schedule::Automatic);
    EXPECT_EQ(layer.plan(Pass::Forward, 256).schedule, usual);
    layer.change_pattern(uneven_pattern(512, 512, 1, 1));
    EXPECT_EQ(layer.plan(Pass::Forward, 256).schedule, Schedule::Dense);
}

TEST(Planner, DropsTheCopyOfAScheduleNoLongerForced) {
    Layer layer(Matrix(uneven_pattern(300, 300, 0.1, 1)));
    for (const Schedule schedule : {Schedule::Dense, Schedule::Rows}) {
        layer.force(Pass::Forward, schedule);
        run(layer, Pass::Forward, 64);
        EXPECT_EQ(layer.packed_bytes(), layer.plan(Pass::Forward, 64).packed_bytes);
    }
}

TEST(Planner, PrintsAPlan) {
    std::ostringstream text;
    text << Plan{Pass::GradW, Schedule::Partitions, 12, 34};
    EXPECT_EQ(text.str(), "gradW: partitions, 12 bytes packed, at most 34 of scratch");
}

TEST(Planner, SaysWhereADenseLibraryIsFaster) {
    for (const Pass pass : all_passes) {
        for (const int batch : {32, 256}) {
            EXPECT_TRUE(Layer(Matrix(uneven_pattern(512, 512, 0.9, 1, {}, 0))).dense_is_faster(pass, batch)) << pass;
            EXPECT_FALSE(Layer(Matrix(uneven_pattern(512, 512, 0.05, 1))).dense_is_faster(pass, batch)) << pass;
        }
    }
}

TEST(Planner, TakesNoWindowsThatWouldBeMostlyIdle) {
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        const Pattern pattern = uneven_pattern(20000, 20000, 4e-4, 1);
        const Layer layer(Matrix(pattern), {Device::Cpu, type, {}});
        EXPECT_LE(layer.plan(Pass::Forward, 1).packed_bytes / pattern.nonzeros(), 20);
    }
}

TEST(Planner, BoundsTheScratchForAResultOfEitherLayout) {
    const Layer layer(random_matrix(uneven_pattern(1030, 1030, 0.005, 1), 2));
    for (const int batch : {37, 256}) {
        for (const auto &[inputs, outputs] :
             {std::pair{Layout::FeatureMajor, Layout::BatchMajor}, {Layout::BatchMajor, Layout::FeatureMajor}}) {
            const Tensor x = random_tensor(batch, 1030, 3, Type::Float32, inputs);
            Operands operands = operands_for(layer, x, x, outputs);
            std::vector<char> memory(static_cast<size_t>(layer.plan(Pass::Forward, batch, inputs).scratch_bytes));
            Context context;
            context.workspace = {memory.data(), static_cast<int64_t>(memory.size())};
            operands.run(layer, Pass::Forward, context);
            EXPECT_LT(operands.error(Pass::Forward, layer.weights()), 1);
        }
    }
}

TEST(Planner, RefusesADenseCopyThatIsTooLarge) {
    Layer layer(Matrix(uneven_pattern(60000, 60000, 1e-6, 1)));
    layer.force(Pass::Forward, Schedule::Dense);
    EXPECT_THAT([&] { layer.plan(Pass::Forward, 8); }, throws("more than 2147483647 values"));
}

SPILLWAY_ON_EACH_DEVICE(Plans);

TEST_P(Plans, PackOnlyForThePassesThatRun) {
    Layer layer(Matrix(uneven_pattern(300, 200, 0.1, 1)), on(GetParam()));
    int64_t expected = 0;
    for (const Pass pass : all_passes) {
        const Plan plan = layer.plan(pass, 64);
        EXPECT_EQ(layer.packed_bytes(), expected);
        run(layer, pass, 64);
        run(layer, pass, 64);
        expected += plan.packed_bytes;
        EXPECT_EQ(layer.packed_bytes(), expected);
        EXPECT_THAT(plan.packed_bytes / layer.weights().pattern().nonzeros(),
                    testing::AllOf(testing::Ge(6), testing::Le(24)));
    }
}

TEST_P(Plans, BoundTheirScratch) {
    LayerOptions options = on(GetParam());
    options.block = {4, 4};
    int64_t total = 0;
    // A GPU takes a pool only for a panel that is too large for its shared memory.
    for (const auto [rows, columns, batch] : {std::array{600, 900, 100}, {4, 32000, 4}}) {
        Layer layer(Matrix(uneven_pattern(rows, columns, 0.05, 1, options.block)), options);
        for (const Pass pass : all_passes) {
            for (const Schedule schedule : layer.schedules(pass)) {
                layer.force(pass, schedule);
                release_pools();
                run(layer, pass, batch);
                const int64_t pool = release_spilled_pools();
                EXPECT_LE(pool, layer.plan(pass, batch).scratch_bytes) << pass << ", " << schedule;
                total += pool;
            }
        }
    }
    EXPECT_GT(total, 0);
}

TEST_P(Plans, StayWithinTheBudget) {
    const Pattern pattern = uneven_pattern(700, 3000, 0.01, 1);
    for (const int64_t budget : {600000, 1000000}) {
        LayerOptions options = on(GetParam());
        options.memory_budget = budget;
        Layer layer{Matrix(pattern), options};
        release_pools();
        for (const Pass pass : all_passes) {
            const Plan plan = layer.plan(pass, 128);
            EXPECT_LE(plan.packed_bytes + plan.scratch_bytes, budget) << plan;
            layer.force(pass, Schedule::Dense);
            EXPECT_THAT([&] { run(layer, pass, 128); }, throws("forced to dense, needs at least"));
        }
        expect_right({pattern, 128, options}, false);
        EXPECT_EQ(release_spilled_pools(), 0) << "a budgeted pass took a pool beside its workspace";
    }
    LayerOptions options = on(GetParam());
    options.memory_budget = 1000;
    EXPECT_THAT([&] { Layer(Matrix(pattern), options).plan(Pass::Forward, 8); },
                throws("over the memory budget of 1000"));
}

}  // namespace
}  // namespace spillway::sparse::test
