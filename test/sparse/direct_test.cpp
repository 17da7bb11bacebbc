// The CPU's kernels that use a feature-major Y or dY where it lies, at the sizes where their packing changes.

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

TEST(Direct, IsRightAcrossBandsStripsAndPartitions) {
    for (const int block : {1, 4, 16}) {
        LayerOptions options;
        options.block = {block, block};
        options.allow_dense = false;
        for (const auto [rows, columns, batch] :
             {std::array{1, 900, 64}, {3, 5, 65}, {513, 700, 128}, {1030, 33, 100}}) {
            SCOPED_TRACE(testing::Message() << rows << "x" << columns << ", batch " << batch << ", block " << block);
            const Pattern pattern = uneven_pattern(rows, columns, 0.15, 1, options.block, 1.5);
            expect_right({pattern, batch, options, Memory::FeatureMajor, Memory::FeatureMajor}, true);
        }
    }
}

TEST(Direct, DividesAnyNumberOfBandsAmongAnyNumberOfThreads) {
    const Pattern pattern = uneven_pattern(1900, 40, 0.2, 1);
    for (const int threads : {3, 5, 7}) {
        set_threads(threads);
        for (const int batch : {64, 100}) {
            expect_right({pattern, batch, {}, Memory::FeatureMajor, Memory::FeatureMajor}, false);
        }
    }
    set_threads(0);
}

TEST(Direct, GivesWayWhereAColumnWouldNotFitItsBits) {
    constexpr int batch = 64;
    for (const int columns : {(1 << 21) - 1, 1 << 21}) {
        // Row 1 is padded with the column past the last.
        Layer layer(from_coo({2, columns, {0, 0, 1}, {0, columns - 1, 1}, {1, 2, 3}}));
        const std::vector<float> sample = random_values(static_cast<size_t>(columns), 1);
        Tensor y(batch, 2, Type::Float32, Layout::FeatureMajor);
        layer.forward(Tensor::view(sample.data(), Type::Float32, batch, columns, 0, 1), y);
        const std::vector<float> found = y.values();
        EXPECT_LT(worst_error(reference_forward(layer.weights(), sample, 1), {found.end() - 2, found.end()}), 1);
    }
}

TEST(Direct, GivesWayThereTooWhenNoColumnIsDropped) {
    constexpr int batch = 64;
    for (const int columns : {(1 << 21) - 1, 1 << 21}) {
        Coo coo{2, columns, {1}, {1}, {}};
        for (int column = columns - 1; column >= 0; column -= 3) {
            coo.row_indices.push_back(0);
            coo.column_indices.push_back(column);
        }
        Layer layer(from_coo(coo), {Device::Cpu, Type::Float32, {}, 1, false});
        std::vector<float> sample(static_cast<size_t>(columns));
        sample.front() = 5;
        sample[1] = 1;
        sample.back() = 2;
        Tensor y(batch, 2, Type::Float32, Layout::FeatureMajor);
        layer.forward(Tensor::view(sample.data(), Type::Float32, batch, columns, 0, 1), y);
        const std::vector<float> found = y.values();
        EXPECT_EQ(worst_error(reference_forward(layer.weights(), sample, 1), {found.end() - 2, found.end()}), 0);
    }
}

}  // namespace
}  // namespace spillway::sparse::test
