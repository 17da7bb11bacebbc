// The memory that a layer keeps, as the allocator counts it.

#include <malloc.h>

#include <spillway/sparse/frozen.h>

#include "sparse/layer_case.h"

namespace spillway::sparse::test {
namespace {

class Footprint : public testing::Test {
protected:
    /** Of a second layer, since the first also brings the scratch that all of them share. */
    template<typename Make>
    double bytes_for_an_entry(Make make) {
        const auto first = make();
        const struct mallinfo2 before = mallinfo2();
        const auto second = make();
        const struct mallinfo2 after = mallinfo2();
        return static_cast<double>(after.uordblks + after.hblkhd - before.uordblks - before.hblkhd) /
               static_cast<double>(csr.values.size());
    }

    double frozen_after(std::initializer_list<int> batches) {
        return bytes_for_an_entry([&] {
            const FrozenLayer layer(from_csr(csr));
            for (const int batch : batches) {
                Tensor y(batch, csr.rows);
                layer.forward(Tensor(batch, csr.columns), y);
            }
            return layer;
        });
    }

    Compressed csr = to_csr(Matrix(uneven_pattern(1024, 1024, 0.2, 1, {}, 0.5)));
};

TEST_F(Footprint, OfAFrozenLayerIsAValueForEachEntryAndABitForEachColumn) {
    EXPECT_THAT(frozen_after({1, 20, 50, 256}), testing::AllOf(testing::Gt(4.5), testing::Le(4.8)));
}

TEST_F(Footprint, LosesTheCopyOfAPlanThatIsNoLongerRun) {
    const Layer layer(from_csr(csr));
    const auto run = [&](int batch) {
        Tensor y(batch, csr.rows);
        layer.forward(Tensor(batch, csr.columns), y);
        return layer.packed_bytes();
    };
    run(1);
    const int64_t one_copy = layer.plan(Pass::Forward, 64).packed_bytes;
    for (int turn = 0; turn < 32; turn++) {
        EXPECT_GT(run(64), one_copy);
    }
    EXPECT_EQ(run(64), one_copy);
}

TEST_F(Footprint, InTrainingHasNoCopyOfTheCallersArrays) {
    std::vector<float> gradient(csr.values.size());
    const double bytes = bytes_for_an_entry([&] {
        Layer layer(Matrix::view(from_csr(csr).pattern(), csr.values.data()));
        Operands operands = operands_for(layer, Tensor(256, csr.columns), Tensor(256, csr.rows));
        operands.dw = Matrix::view(layer.weights().pattern(), gradient.data());
        for (const Pass pass : all_passes) {
            operands.run(layer, pass);
        }
        return layer;
    });
    EXPECT_THAT(bytes, testing::AllOf(testing::Gt(24), testing::Le(36)));
}

TEST_F(Footprint, KeepsEachCopyThatMixedBatchesNeed) {
    // A copy that was packed again would have the new value.
    const Layer layer(Matrix::view(from_csr(csr).pattern(), csr.values.data()));
    for (int round = 0; round < 2; round++) {
        for (const int batch : {1, 4, 8, 20, 50, 256}) {
            for (const Layout layout : {Layout::BatchMajor, Layout::FeatureMajor}) {
                Tensor y(batch, csr.rows, Type::Float32, layout);
                layer.forward(random_tensor(batch, csr.columns, 1), y);
                EXPECT_THAT(y.values(), testing::Each(0)) << batch;
            }
        }
        csr.values[0] = 1;
    }
}

}  // namespace
}  // namespace spillway::sparse::test
