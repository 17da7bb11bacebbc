#include <fstream>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <spillway/sparse/files.h>

namespace spillway::sparse {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Pattern read_text(const std::string &text) {
    const std::string path = testing::TempDir() + "a pattern.smtx";
    std::ofstream(path, std::ios::binary) << text;
    return read_smtx(path);
}

TEST(Smtx, IsReadAsPeopleSaveIt) {
    for (const char *text : {"2, 3, 3\n0 1 3 \n2 0 1 \n", "\xEF\xBB\xBF"
                                                          "2,3,3\r\n\r\n 0\t1\t3\r\n2 0 1"}) {
        const Pattern pattern = read_text(text);
        EXPECT_EQ(pattern.rows(), 2);
        EXPECT_EQ(pattern.columns(), 3);
        EXPECT_THAT(pattern.offsets(), ElementsAre(0, 1, 3));
        EXPECT_THAT(pattern.indices(), ElementsAre(2, 0, 1));
    }
    EXPECT_EQ(read_text("2, 3, 0\n0 0 0\n").nonzeros(), 0);
}

TEST(Smtx, AMalformedFileGetsItsLineAndTheCause) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"", ":1: expected 3 numbers"},
        {"2, x, 3\n", ":1: item 2 is not a whole number"},
        {"2, -3, 3\n", ":1: item 2 is not a whole number"},
        {"2, 3, 99999999999\n", ":1: item 3 is not a whole number"},
        {"2000000000, 3, 3\n0 1 3\n", ":2: expected 2000000001 row offsets, but found 3"},
        {"2, 3, 3\n0 4 3\n2 0 1\n", ":2: the row offsets must rise"},
        {"2, 3, 3\n0 1 3\n2 0\n", ":3: expected 3 column indices, but found 2"},
        {"2, 3, 3\n0 1 3\n2 0 3\n", ":3: column 3 is outside"},
        {"2, 3, 3\n0 1 3\n2 0 1\n4\n", ":4: unexpected numbers"},
    };
    for (const auto &each : cases) {
        EXPECT_THAT([&] { read_text(each.first); },
                    testing::ThrowsMessage<Error>(HasSubstr("a pattern.smtx" + each.second)));
    }
    EXPECT_THAT([] { read_smtx("missing.smtx"); },
                testing::ThrowsMessage<Error>(HasSubstr("missing.smtx: No such file")));
}

}  // namespace
}  // namespace spillway::sparse
