#include <functional>
#include <random>

#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

using testing::ElementsAre;

TEST(Formats, SortIndicesSumDuplicatesAndKeepZeros) {
    const std::string expected = "3x4 (0,1)=-0 (0,3)=3 (2,0)=0";
    EXPECT_EQ(describe(from_coo({3, 4, {2, 0, 0, 2, 0}, {0, 3, 1, 0, 3}, {5, 1, -0.0F, -5, 2}})), expected);
    EXPECT_EQ(describe(from_csr({3, 4, {0, 3, 3, 5}, {3, 1, 3, 0, 0}, {1, -0.0F, 2, 5, -5}})), expected);
    EXPECT_EQ(describe(from_csc({3, 4, {0, 2, 3, 3, 5}, {2, 2, 0, 0, 0}, {5, -5, -0.0F, 1, 2}})), expected);
    EXPECT_EQ(describe(from_bsr({1, 4, {1, 2}, {0, 3}, {1, 0, 1}, {1, 2, 0, 3, 4, 5}})),
              "1x4 (0,0)=0 (0,1)=3 (0,2)=5 (0,3)=7");
}

TEST(Formats, SumInFloat64AndInTheOrderGiven) {
    const auto sum = [](const std::vector<float> &values) {
        return from_csr({1, 2, {0, 4}, {1, 1, 1, 0}, values}).values()[1];
    };
    EXPECT_EQ(sum({1e8F, 1, -1e8F, 0}), 1);
    EXPECT_EQ(sum({3e38F, 3e38F, -3e38F, 0}), 3e38F);
    EXPECT_EQ(sum({1e30F, 1, -1e30F, 0}), 0);
    EXPECT_EQ(sum({1e30F, -1e30F, 1, 0}), 1);
}

TEST(Formats, NoValuesMeanOnes) {
    const std::string expected = "2x2 (0,1)=1 (1,1)=1";
    EXPECT_EQ(describe(from_coo({2, 2, {1, 0}, {1, 1}, {}})), expected);
    EXPECT_EQ(describe(from_csr({2, 2, {0, 1, 2}, {1, 1}, {}})), expected);
    EXPECT_EQ(describe(from_csc({2, 2, {0, 0, 2}, {0, 1}, {}})), expected);
    EXPECT_EQ(describe(from_bsr({2, 2, {2, 1}, {0, 1}, {1}, {}})), expected);
}

TEST(Formats, DenseKeepsAllButZeros) {
    EXPECT_EQ(describe(from_dense({2, 2, {0, std::numeric_limits<float>::quiet_NaN(), -0.0F, 2}})),
              "2x2 (0,1)=nan (1,1)=2");
}

TEST(Formats, ExportTheStandardLayouts) {
    const Matrix matrix = from_dense({3, 3, {1, 0, 2, 0, 3, 0, 0, 0, 4}});
    EXPECT_THAT(to_coo(matrix).row_indices, ElementsAre(0, 0, 1, 2));
    const Compressed csc = to_csc(matrix);
    EXPECT_THAT(csc.offsets, ElementsAre(0, 1, 2, 4));
    EXPECT_THAT(csc.indices, ElementsAre(0, 1, 0, 2));
    EXPECT_THAT(csc.values, ElementsAre(1, 3, 2, 4));
    const Bsr bsr = to_bsr(matrix, {2, 2});
    EXPECT_THAT(bsr.offsets, ElementsAre(0, 2, 3));
    EXPECT_THAT(bsr.indices, ElementsAre(0, 1, 1));
    EXPECT_EQ(bsr.values, std::vector<float>({1, 0, 0, 3, 2, 0, 0, 0, 4, 0, 0, 0}));
}

TEST(Formats, TakeTheWidestMatrix) {
    const Matrix wide = from_coo({1, INT32_MAX, {0}, {INT32_MAX - 1}, {7}});
    EXPECT_EQ(describe(from_bsr(to_bsr(wide, {3, 2}))), "1x2147483647 (0,2147483646)=7");
}

TEST(Formats, SayWhatIsAmiss) {
    const Matrix wide = from_coo({2, INT32_MAX, {0}, {0}, {}});
    const std::vector<std::pair<std::function<void()>, std::string>> cases = {
        {std::bind(from_coo, Coo{-1, 2, {}, {}, {}}), "can't be -1 by 2"},
        {std::bind(from_coo, Coo{2, 2, {0}, {0, 1}, {}}), "1 row indices, but 2 column indices"},
        {std::bind(from_coo, Coo{2, 2, {0, 2}, {0, 1}, {}}), "row 2 is outside a matrix of 2 rows (entry 1)"},
        {std::bind(from_coo, Coo{2, 2, {0}, {-1}, {}}), "column -1 is outside"},
        {std::bind(from_coo, Coo{2, 2, {0}, {0}, {1, 2}}), "there are 2 values"},
        {std::bind(from_coo, Coo{2, 2, {1, 1}, {0, 0}, {3e38F, 3e38F}}), "sum too large for float32"},
        {std::bind(from_csr, Compressed{2, 2, {}, {}, {}}), "expected 3 row offsets, but found 0"},
        {std::bind(from_csr, Compressed{2, 2, {0, 2, 1}, {0}, {}}), "offsets must rise"},
        {std::bind(from_csr, Compressed{1, 2, {0, 2}, {0}, {}}), "offsets must rise"},
        {std::bind(from_csr, Compressed{1, 2, {0, 1}, {2}, {}}), "column 2 is outside"},
        {std::bind(from_csc, Compressed{1, 2, {0, 1}, {0}, {}}), "expected 3 column offsets"},
        {std::bind(from_csc, Compressed{1, 2, {0, 1, 1}, {1}, {}}), "row 1 is outside"},
        {std::bind(from_bsr, Bsr{2, 2, {0, 1}, {0}, {}, {}}), "a block can't be 0 by 1"},
        {std::bind(from_bsr, Bsr{2, 2, {2, 2}, {0, 1}, {1}, {}}), "block column 1 is outside"},
        {std::bind(from_bsr, Bsr{2, 2, {2, 2}, {0, 1}, {0}, {1}}), "need 4 values each"},
        {std::bind(from_bsr, Bsr{65536, 65536, {65536, 65536}, {0, 1}, {0}, {}}), "more than 2147483647"},
        {std::bind(from_dense, Dense{65536, 65536, {}}), "can't have 0 values"},
        {std::bind(to_bsr, wide, Block{1, -1}), "a block can't be 1 by -1"},
        {std::bind(to_bsr, wide, Block{65536, 65536}), "more than 2147483647"},
        {std::bind(to_dense, wide), "more than 2147483647"},
    };
    for (const auto &[convert, cause] : cases) {
        EXPECT_THAT(convert, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
    }
}

TEST(Formats, RandomMatricesSurviveEachRoundTrip) {
    for (unsigned seed = 0; seed < 300; seed++) {
        SCOPED_TRACE("seed " + std::to_string(seed));
        std::mt19937 random(seed);
        const auto below = [&](int limit) { return static_cast<int>(random() % static_cast<unsigned>(limit)); };
        Coo coo{below(20), below(20), {}, {}, {}};
        std::vector<float> sums(static_cast<size_t>(coo.rows) * static_cast<size_t>(coo.columns));
        for (int left = sums.empty() ? 0 : below(1 + below(4 * coo.rows * coo.columns)); left > 0; left--) {
            const int row = below(1 + below(coo.rows));  // so that rows are uneven
            const int column = below(coo.columns);
            coo.row_indices.push_back(row);
            coo.column_indices.push_back(column);
            coo.values.push_back(static_cast<float>(below(9) - 4));
            sums.begin()[row * coo.columns + column] += coo.values.back();
        }

        const Matrix matrix = from_coo(coo);
        EXPECT_EQ(to_dense(matrix).values, sums);
        EXPECT_EQ(to_dense(from_dense(to_dense(matrix))).values, sums);
        EXPECT_EQ(describe(from_coo(to_coo(matrix))), describe(matrix));
        EXPECT_EQ(describe(from_csr(to_csr(matrix))), describe(matrix));
        EXPECT_EQ(describe(from_csc(to_csc(matrix))), describe(matrix));
        EXPECT_EQ(describe(from_bsr(to_bsr(matrix, {1, 1}))), describe(matrix));
        const Bsr bsr = to_bsr(matrix, {1 + below(8), 1 + below(8)});
        EXPECT_EQ(to_dense(from_bsr(bsr)).values, sums);
        EXPECT_EQ(to_bsr(from_bsr(bsr), bsr.block).indices, bsr.indices);
    }
}

}  // namespace
}  // namespace spillway::sparse::samples
