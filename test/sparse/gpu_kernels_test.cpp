// What is particular to a GPU's kernels: slabs, rows that are cut, panels that spill, and the tails of vectors.

#include <utility>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

using spillway::test::interpreter;

constexpr std::array every_type = {Type::Float32, Type::Float16, Type::BFloat16};
constexpr std::array both_layouts = {Layout::BatchMajor, Layout::FeatureMajor};

class GpuKernels : public OnEachDevice {
protected:
    static LayerOptions options_of(Type type) {
        return {GetParam(), type, {}};
    }

    /** Columns, for the most shared memory that CUDA gives a block, or for OpenCL's usual 48 KB. */
    static int too_wide(Pass pass) {
        return (GetParam() == Device::Cuda ? 7616 : 1600) / (pass == Pass::GradW ? 4 : 1);
    }

    /** Checks the result, and returns the bytes of the pool that the pass took. */
    static int64_t run(const Pattern &pattern, Pass pass, Schedule schedule, int batch, Type type, Layout layout) {
        SCOPED_TRACE(testing::Message() << pass << " under " << schedule << ", type " << static_cast<int>(type)
                                        << ", layout " << static_cast<int>(layout) << ", batch " << batch);
        Layer layer(rounded(random_matrix(pattern, 1), type), options_of(type));
        layer.force(pass, schedule);
        Operands operands = operands_for(layer, random_tensor(batch, layer.inputs(), 2, type, layout),
                                         random_tensor(batch, layer.outputs(), 3, type, layout), layout);
        release_pools();
        operands.run(layer, pass);
        EXPECT_LT(operands.error(pass, layer.weights()), 1);
        const int64_t pool = release_spilled_pools();
        EXPECT_LE(pool, layer.plan(pass, batch, layout).scratch_bytes);
        return pool;
    }
};

INSTANTIATE_TEST_SUITE_P(, GpuKernels, testing::Values(Device::OpenCL, Device::Cuda), GpuKernels::name_of);

TEST_P(GpuKernels, APanelSpillsOnlyIfItMust) {
    // PoCL's shared memory is the processor's second cache, which may hold any panel.
    const bool is_small = GetParam() == Device::Cuda || std::getenv("SPILLWAY_SMALL_SHARED") != nullptr;
    for (const Type type : every_type) {
        for (const Layout layout : both_layouts) {
            for (const Pass pass : {Pass::Forward, Pass::GradW}) {
                EXPECT_EQ(run(uneven_pattern(8, 64, 0.3, 1), pass, Schedule::Panels, 8, type, layout), 0);
                // The second is in no vectors.
                for (const int columns : {too_wide(pass), too_wide(pass) + 1}) {
                    const int64_t pool =
                        run(uneven_pattern(8, columns, 0.01, 1, {}, 0), pass, Schedule::Panels, 8, type, layout);
                    EXPECT_TRUE(pool > 0 || !is_small) << pass << ", " << columns;
                }
            }
        }
    }
}

TEST_P(GpuKernels, SlabsKeepAWidePanelInSharedMemory) {
    for (const Type type : {Type::Float32, Type::BFloat16}) {
        for (const Layout layout : both_layouts) {
            for (const Pass pass : {Pass::Forward, Pass::GradW}) {
                const int64_t pool = run(uneven_pattern(16, too_wide(Pass::Forward), 0.02, 1), pass,
                                         Schedule::Partitions, 8, type, layout);
                // OpenCL's are for 48 KB.
                EXPECT_TRUE(pool == 0 || std::getenv("SPILLWAY_SMALL_SHARED") != nullptr) << pass;
            }
        }
    }
}

TEST_P(GpuKernels, PanelsTakeMoreColumnsThanTheyCanNumber) {
    for (const Pass pass : {Pass::Forward, Pass::GradW}) {
        run(uneven_pattern(2, 66000, 0.002, 1, {}, 0), pass, Schedule::Panels, 1, Type::Float32, Layout::BatchMajor);
    }
}

TEST_P(GpuKernels, SumAFullRowAmongEmptyOnes) {
    Coo coo{40, 1200, {39}, {7}, {}};
    for (int column = 0; column < coo.columns; column++) {
        coo.row_indices.push_back(17);
        coo.column_indices.push_back(column);
    }
    const Pattern pattern = from_coo(coo).pattern();
    for (const Schedule schedule : {Schedule::Rows, Schedule::Panels, Schedule::Lanes}) {
        run(pattern, Pass::Forward, schedule, 4, Type::Float32, Layout::FeatureMajor);
    }
}

TEST_P(GpuKernels, ARepeatedSampleOrPaddingTurnsNoInfIntoNan) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const Pattern pattern = uneven_pattern(8, 16, 0.4, 1, {}, 0);
    const Matrix w(pattern, std::vector<float>(pattern.indices().size(), 1));
    for (const Type type : every_type) {
        for (const Layout layout : both_layouts) {
            for (const int batch : {8, 3}) {
                Layer layer(w, options_of(type));
                Operands operands =
                    operands_for(layer, Tensor(batch, 16, type, layout), Tensor(batch, 8, type, layout), layout);
                for (Tensor *input : {&operands.x, &operands.dy}) {
                    input->assign(std::vector<float>(input->values().size(), infinity));
                }
                for (const Pass pass : all_passes) {
                    layer.force(pass, Schedule::Panels);
                    operands.run(layer, pass);
                    EXPECT_LT(operands.error(pass, w), 1) << pass << ", batch " << batch;
                }
            }
        }
    }
}

TEST_P(GpuKernels, GroupsMayStartWithinAVector) {
    LayerOptions options = options_of(Type::Float32);
    options.groups = 2;
    const Layer layer(Matrix(uneven_pattern(2 * 70, 66, 0.1, 1)), options);
    const Tensor x = random_tensor(32, layer.inputs(), 2);
    const Tensor dy = random_tensor(32, layer.outputs(), 3);
    std::vector<float> found;
    layer.dense_gradient(x, dy, [&](int /*row*/, int /*column*/, const Dense &tile) {
        found.insert(found.end(), tile.values.begin(), tile.values.end());
    });
    EXPECT_LT(
        worst_error(reference_grad_w(uneven_pattern(2 * 70, 66, 1, 1, {}, 0), x.values(), dy.values(), 32, 2), found),
        1);
}

TEST_P(GpuKernels, AFrozenLayerGivesBackWeightsFromSeveralSlabs) {
    for (const Type type : {Type::Float32, Type::Float16}) {
        const Matrix w = rounded(random_matrix(uneven_pattern(160, 7000, 0.2, 1), 2), type);
        // With groups, CUDA too packs W as training does.
        LayerOptions options = options_of(type);
        options.groups = 2;
        const FrozenLayer layer(w, options);
        ASSERT_EQ(layer.plan(256).schedule, Schedule::Partitions);
        EXPECT_EQ(layer.weights().pattern(), w.pattern());
        EXPECT_EQ(layer.weights().values(), w.values());
    }
}

TEST_P(GpuKernels, ABudgetForOneBatchServesSmallerOnes) {
    const Matrix w(uneven_pattern(512, 512, 0.1, 1));
    LayerOptions options = options_of(Type::Float32);
    const Plan large = Layer(w, options).plan(Pass::Forward, 512);
    options.memory_budget = large.packed_bytes + large.scratch_bytes + 2048;
    for (const int batch : {512, 100, 32, 8, 1}) {
        EXPECT_LE(Layer(w, options).plan(Pass::Forward, batch).packed_bytes, options.memory_budget) << batch;
    }
}

TEST_P(GpuKernels, AVerySparseLayerHasNoSlabsThatAreMostlyEmpty) {
    Layer layer(Matrix(uneven_pattern(100000, 100000, 2e-5, 1)), options_of(Type::Float32));
    for (const Pass pass : {Pass::Forward, Pass::GradW}) {
        layer.force(pass, Schedule::Partitions);
        EXPECT_LT(layer.plan(pass, 256).packed_bytes / layer.weights().pattern().nonzeros(), 400) << pass;
    }
}

TEST_P(GpuKernels, AreLoadedWithNoCapOnTheirRegisters) {
    if (GetParam() != Device::Cuda || interpreter() == nullptr) {
        GTEST_SKIP() << "only the interpreter says how it loaded a kernel";
    }
    const int usual = std::exchange(interpreter()->registers_per_thread, 200);
    // Halide launches the first, and the runtime the second, which takes large shared memory.
    for (const int columns : {64, 2000}) {
        run(uneven_pattern(8, columns, 0.3, 1), Pass::Forward, Schedule::Panels, 8, Type::Float32, Layout::BatchMajor);
        EXPECT_EQ(interpreter()->launches.back().resident_blocks, 1) << columns;
        EXPECT_EQ(interpreter()->launches.back().shared_bytes > 48 << 10, columns > 64);
    }
    interpreter()->registers_per_thread = usual;
}

}  // namespace
}  // namespace spillway::sparse::test
