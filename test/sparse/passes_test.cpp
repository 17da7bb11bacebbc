// The three passes equal float64 loops.

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

int setting(const char *name, int otherwise) {
    const char *text = std::getenv(name);
    return text != nullptr ? std::stoi(text) : otherwise;
}

SPILLWAY_ON_EACH_DEVICE(Passes);

TEST_P(Passes, AreRightOnRandomLayers) {
    const int first = setting("SPILLWAY_FIRST_SEED", 0);
    const int count = setting("SPILLWAY_SEEDS", GetParam() == Device::Cpu ? 600 : 150);
    for (int seed = first; seed < first + count && !HasFailure(); seed++) {
        const LayerCase drawn = random_case(GetParam(), static_cast<unsigned>(seed), setting("SPILLWAY_LARGEST", 600));
        const CpuLimit limit(static_cast<unsigned>(seed));
        set_threads(seed % 7);
        SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << drawn.pattern.rows() << "x"
                                        << drawn.pattern.columns() << ", batch " << drawn.batch << ", at most "
                                        << limit.name);
        EXPECT_NO_THROW(expect_right(drawn, true));
    }
    set_threads(0);
}

TEST_P(Passes, AreRightUnderEveryKernel) {
    for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
        LayerOptions options = on(GetParam());
        options.type = type;
        options.block = {4, 4};
        const Pattern pattern = uneven_pattern(22, 19, 0.4, 1, options.block);
        expect_right({pattern, 36, options, Memory::FeatureMajor, Memory::BatchMajor}, true);
        expect_right({pattern, 8, options, Memory::FeatureMajor, Memory::FeatureMajor}, true);
        expect_right({pattern, 3, options, Memory::PaddedRows, Memory::PaddedColumns}, true);
    }
}

TEST_P(Passes, AreRightUnderEveryScheduleLayoutAndType) {
    for (const Type type : {Type::Float32, Type::Float16, Type::BFloat16}) {
        for (const Memory inputs : {Memory::BatchMajor, Memory::FeatureMajor}) {
            for (const Memory outputs : {Memory::BatchMajor, Memory::FeatureMajor}) {
                for (const auto [block, batch] : {std::array{1, 132}, {1, 5}, {4, 36}, {4, 5}}) {
                    LayerOptions options = on(GetParam());
                    options.type = type;
                    options.block = {block, block};
                    expect_right({uneven_pattern(44, 36, 0.3, 1, options.block), batch, options, inputs, outputs},
                                 true);
                }
            }
        }
    }
}

TEST_P(Passes, AreRightOnPopsparsesShapes) {
    struct Shape {
        int inputs, outputs, batch;
        double density;
        std::vector<int> blocks;
    };
    const std::vector<Shape> shapes = {{1024, 1024, 4, 0.1, {4, 8, 16}}, {1024, 1024, 8, 0.1, {4, 8, 16}},
                                       {256, 256, 64, 0.01, {4, 8, 16}}, {512, 512, 4, 0.1, {1}},
                                       {784, 300, 16, 0.1, {1}},         {1024, 1080, 4, 0.1, {1}},
                                       {512, 544, 16, 0.1, {16}},        {47, 23, 4, 0.3, {1}}};
    for (const Shape &shape : shapes) {
        for (const int block : shape.blocks) {
            SCOPED_TRACE(testing::Message() << shape.outputs << "x" << shape.inputs << " in blocks of " << block);
            LayerOptions options = on(GetParam());
            options.block = {block, block};
            const Pattern pattern = uneven_pattern(shape.outputs, shape.inputs, shape.density, 1, options.block, 0);
            expect_right({pattern, shape.batch, options}, true);
        }
    }
}

TEST_P(Passes, AreRightOnPopsparsesDensePatch) {
    Coo coo = to_coo(Matrix(uneven_pattern(1024, 1024, 0.1, 1, {}, 0)));
    const Coo patch = to_coo(Matrix(uneven_pattern(400 - 384, 786 - 128, 0.78, 2, {}, 0)));
    for (size_t entry = 0; entry < patch.values.size(); entry++) {
        coo.row_indices.push_back(384 + patch.row_indices[entry]);
        coo.column_indices.push_back(128 + patch.column_indices[entry]);
    }
    coo.values.clear();
    expect_right({from_coo(coo).pattern(), 8, on(GetParam())}, true);
}

TEST_P(Passes, TakeEmptyShapes) {
    for (const auto [rows, columns, batch] : {std::array{0, 5, 3}, {5, 0, 3}, {0, 0, 3}, {5, 4, 0}}) {
        SCOPED_TRACE(testing::Message() << rows << "x" << columns << ", batch " << batch);
        expect_right({uneven_pattern(rows, columns, 1, 1), batch, on(GetParam())}, true);
    }
}

TEST_P(Passes, AreRightAtABatchOverAMillion) {
    for (const Memory memory : {Memory::BatchMajor, Memory::FeatureMajor}) {
        expect_right({uneven_pattern(5, 5, 0.6, 1, {}, 0), 1048561, on(GetParam()), memory, memory}, false);
    }
}

TEST_P(Passes, ReadAnInputThatRepeatsOneSample) {
    Layer layer(random_matrix(uneven_pattern(30, 20, 0.3, 1), 1), on(GetParam()));
    const std::vector<float> sample = random_values(20, 2);
    const Tensor x = Tensor::view(sample.data(), Type::Float32, 40, 20, 0, 1);
    Tensor y(40, 30);
    layer.forward(x, y);
    EXPECT_LT(worst_error(reference_forward(layer.weights(), x.values(), 40), y.values()), 1);
}

}  // namespace
}  // namespace spillway::sparse::test
