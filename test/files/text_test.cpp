#include <regex>

#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

using Texts = std::vector<std::pair<std::string, std::string>>;

const std::string general = "%%MatrixMarket matrix coordinate real general\n";

std::string read_text(const std::string &name, const std::string &text) {
    return describe(read_matrix(Folder().save(name, text)));
}

std::string replace_all(const std::string &text, const std::string &pattern, const std::string &with) {
    return std::regex_replace(text, std::regex(pattern), with);
}

std::string in_utf16(const std::string &text, bool is_big_endian) {
    std::string bytes = is_big_endian ? "\xFE\xFF" : "\xFF\xFE";
    for (const char each : text) {
        bytes += is_big_endian ? std::string{'\0', each} : std::string{each, '\0'};
    }
    return bytes;
}

Texts ways_to_save(const std::string &text) {
    std::string upper = text;
    std::transform(text.begin(), text.end(), upper.begin(), [](char each) { return std::toupper(each); });
    return {{"clean", text},
            {"CRLF", replace_all(text, "\n", "\r\n")},
            {"CR", replace_all(text, "\n", "\r")},
            {"no last line end", text.substr(0, text.size() - 1)},
            {"byte-order mark", "\xEF\xBB\xBF" + text},
            {"UTF-16LE", in_utf16(replace_all(text, "\n", "\r\n"), false)},
            {"UTF-16BE", in_utf16(text, true)},
            {"upper case", upper},
            {"blank lines", "\n" + replace_all(text, "\n", "\n \n\n")},
            {"indentation", "\t" + replace_all(text, "\n", " \n    ")},
            {"tabs", replace_all(text, " ", "\t")}};
}

void expect_text_refusals(const std::string &name, const Texts &cases) {
    for (const auto &each : cases) {
        const Folder folder;
        EXPECT_THAT([&] { read_matrix(folder.save(name, each.first)); },
                    testing::ThrowsMessage<Error>(testing::StartsWith(folder.path(name) + each.second)));
    }
}

TEST(TextFiles, AreReadAsPeopleSaveThem) {
    for (const auto &[way, text] : ways_to_save(general + "% by Zoë\n2 3 3\n2 1 -2.5e1\n1 3 inf\n% so\n2 2 0\n")) {
        EXPECT_EQ(read_text("w.mtx", text), "2x3 (0,2)=inf (1,0)=-25 (1,1)=0") << way;
    }
    for (const auto &[way, text] : ways_to_save("2, 3, 3\n0 1 3 \n2 1 0 \n")) {
        EXPECT_EQ(read_text("W.SMTX", text), "2x3 (0,2)=1 (1,0)=1 (1,1)=1") << way;
    }
    EXPECT_EQ(read_text("w.smtx", "2,3,0\n0 0 0\n"), "2x3");
}

TEST(TextFiles, NameTheSameLineWhateverEndsIt) {
    // Long enough that words, comments and the two halves of a CRLF fall across the reader's refills.
    std::string text = general + "1 1 30001\n";
    for (int line = 0; line < 30000; line++) {
        text += "1 1 0.5 %c d\n\n";
    }
    EXPECT_EQ(read_text("w.mtx", in_utf16(text + "1 1 1", false)), "1x1 (0,0)=15001");
    const std::string cause = ":60003: the value is \"x\"";
    text += "1 1 x";
    expect_text_refusals("w.mtx", {{text, cause},
                                   {replace_all(text, "\n\n", "\r\n\r\n") + " ", cause},
                                   {replace_all(text, "d\n\n", "\r\n\r\n"), cause},
                                   {replace_all(text, "\n", "\r"), cause}});
}

TEST(Mtx, ReadsEachFormatFieldAndSymmetry) {
    const Texts cases = {
        {"coordinate integer general\n2 2 2\n1 2 3\n1 2 4", "2x2 (0,1)=7"},
        {"coordinate unsigned-integer general\n1 1 1\n1 1 18446744073709551615", "1x1 (0,0)=1.84467441e+19"},
        {"coordinate pattern general\n2 2 1\n2 1", "2x2 (1,0)=1"},
        {"coordinate real general\n0 0 0", "0x0"},
        {"coordinate real symmetric\n2 2 2\n2 1 3\n2 2 4", "2x2 (0,1)=3 (1,0)=3 (1,1)=4"},
        {"coordinate double hermitian\n2 2 1\n1 2 3", "2x2 (0,1)=3 (1,0)=3"},
        {"coordinate real skew-symmetric\n2 2 1\n2 1 3", "2x2 (0,1)=-3 (1,0)=3"},
        {"array real general\n2 3\n1\n2\n0\n4\n5\n0", "2x3 (0,0)=1 (0,2)=5 (1,0)=2 (1,1)=4"},
        {"array integer symmetric\n2 2\n1\n2\n3", "2x2 (0,0)=1 (0,1)=2 (1,0)=2 (1,1)=3"},
        {"array real skew-symmetric\n3 3\n1\n0\n3", "3x3 (0,1)=-1 (1,0)=1 (1,2)=-3 (2,1)=3"},
        {"array real skew-symmetric\n0 0", "0x0"},
    };
    for (const auto &[text, expected] : cases) {
        EXPECT_EQ(read_text("w.mtx", "%%MatrixMarket matrix " + text), expected);
    }
    EXPECT_EQ(read_text("w.mtx", general.substr(1) + "1 1 0"), "1x1");
}

TEST(Mtx, IgnoresWordsAfterTheBannerAndAPatternsValues) {
    const Texts cases = {
        {"coordinate real general symmetric, by Zoë\n2 2 1\n2 1 5", "2x2 (1,0)=5"},
        {"array real general 2\r1 1\r5", "1x1 (0,0)=5"},
        {"coordinate pattern general\n2 2 3\n1 1 5\n1 2\n2 1 0 x", "2x2 (0,0)=1 (0,1)=1 (1,0)=1"},
        {"coordinate pattern skew-symmetric\n2 2 1\n2 1 5", "2x2 (0,1)=-1 (1,0)=1"},
        {"coordinate pattern general\n1 1 2\n1 1 " + std::string(200000, '7') + "\n1 1", "1x1 (0,0)=2"},
    };
    for (const auto &[text, expected] : cases) {
        EXPECT_EQ(read_text("w.mtx", "%%MatrixMarket matrix " + text), expected);
    }
}

TEST(Mtx, ReadsEachSpellingOfANumber) {
    const Texts cases = {{"+1.5", "1.5"},       {"-.5", "-0.5"}, {"12.", "12"},
                         {"1.5D+01", "15"},     {"1e-60", "0"},  {"-1e-400", "-0"},
                         {"-Infinity", "-inf"}, {"NaN", "nan"},  {"3.4028235e38", "3.40282347e+38"}};
    const std::string start = general + "1 1 1\n+1 01 ";
    for (const auto &[text, expected] : cases) {
        EXPECT_EQ(read_text("w.mtx", start + text), "1x1 (0,0)=" + expected);
    }
}

TEST(Mtx, AMalformedFileGetsItsLineAndTheCause) {
    const std::string matrix = "%%MatrixMarket matrix ";
    expect_text_refusals(
        "w.mtx",
        {{"", ":1: expected a first line like"},
         {"2 2 0\n", ":1: expected a first line like"},
         {"%%MatrixMarket\xC2\xA0matrix\n", ":1: expected a first line like \"%%MatrixMarket matrix coordinate real "
                                            "general\", but found \"%%MatrixMarket\\xC2\\xA0matrix\""},
         {matrix + "coordinate real\n", ":1: the symmetry is missing"},
         {matrix + "sparse real general\n", ":1: the format is \"sparse\", which is not one of: coordinate, array"},
         {matrix + "coordinate Complex general\n", ":1: the values are complex"},
         {matrix + "array pattern general\n", ":1: an array can't be a pattern"},
         {general, ":1: the number of rows is missing"},
         {general + "2 2\n", ":2: the number of entries is missing"},
         {general + "16777217 1 0\n", ":2: the number of rows is \"16777217\", which is outside the limits of 0 to"},
         {general + "2 2 2147483648\n", ":2: the number of entries is \"2147483648\", which is outside"},
         {general + "2 2 2147483647\n1 1 1\n\n", ":3: the file ends after 1 of its 2147483647 entries"},
         {general + "2 2 1\n1 1 1\n2 2 1\n", ":4: there are more entries than the 1"},
         {general + "2 2 1\n0 1 1\n", ":3: the row is \"0\", which is outside the limits of 1 to 2"},
         {general + "2 2 1\n1 3 1\n", ":3: the column is \"3\", which is outside"},
         {general + "2 2 1\n1.5 1 1\n", ":3: the row is \"1.5\", which is not a whole number"},
         {general + "2 2 2\n1 1\n2 2 1\n", ":3: the value is missing"},
         {general + "2 2 1\n1 1 1 0\n", ":3: unexpected \"0\" after the value"},
         {general + "2 2 1\n1 1 1,5\n", ":3: the value is \"1,5\", which is not a number"},
         {general + "2 2 1\n1 1 \x1B[1m\n", ":3: the value is \"\\x1B[1m\""},
         {general + "2 2 1\n1 1 3.5e38\n", ":3: the value is \"3.5e38\", which is outside the range of float32"},
         {general + "2 2 1\n1 1 -1e400\n", ":3: the value is \"-1e400\", which is outside the range of float32"},
         {general + "2 2 1\n1 1 " + std::string(100000, '0'), ":3: expected the value, but found a word of over"},
         {general + "2 2 2\n1 1 3e38\n1 1 3e38\n", ": the duplicates in row 0, column 0"},
         {in_utf16(general, false) + "2", ": the UTF-16 text is cut short"},
         {matrix + "coordinate real symmetric\n2 3 0\n", ":2: a matrix with a symmetry must be square"},
         {matrix + "coordinate real skew-symmetric\n2 2 1\n1 1 5\n", ":3: the diagonal of a skew-symmetric"},
         {matrix + "array real general\n2 2\n1 2\n3 4\n", ":3: unexpected \"2\" after the value"},
         {matrix + "array real general\n40000 40000\n1\n", ":3: the file ends after 1 of its 1600000000"},
         {matrix + "array real general\n65536 65536\n", ":2: an array of 4294967296 values is past the limit"}});
}

TEST(Smtx, AMalformedFileGetsItsLineAndTheCause) {
    expect_text_refusals("w.smtx", {{"", ":1: the number of rows is missing"},
                                    {"2, x, 3\n", ":1: the number of columns is \"x\", which is not a whole number"},
                                    {"2, -3, 3\n", ":1: the number of columns is \"-3\", which is outside"},
                                    {"2, 3, 99999999999\n", ":1: the number of nonzeros is \"99999999999\""},
                                    {"2000000000, 3, 3\n0 1 3\n", ":1: the number of rows is \"2000000000\""},
                                    {"16000000, 3, 3\n0 1 3\n", ":2: expected 16000001 row offsets, but found 3"},
                                    {"2, 3, 3\n0 4 3\n2 0 1\n", ":2: the row offsets must rise"},
                                    {"2, 3, 3\n0 1 3\n2 0\n", ":3: expected 3 column indices, but found 2"},
                                    {"2, 3, 3\n0 1 3\n2 0 1 1\n", ":3: expected 3 column indices, but found 4"},
                                    {"2, 3, 3\n0 1 3\n2 0 3\n", ":3: a column index is \"3\", which is outside"},
                                    {"2, 3, 3\n0 1 3\n2 0 1\n4\n", ":4: unexpected \"4\" after the column indices"}});
}

TEST(Files, AWrongPathGetsTheCause) {
    const Folder folder;
    const Texts cases = {{folder.path("missing.mtx"), ": No such file"},
                         {folder.path(""), ": Is a directory"},
                         {folder.save("w.csv", "1"), ": a matrix's name must end in .mtx"},
                         {folder.save("w.npy.gz", "1"), ": unpack it first"},
                         {folder.save("w.mtx.bz2", "1"), ": unpack it first"}};
    for (const auto &each : cases) {
        EXPECT_THAT([&] { read_matrix(each.first); },
                    testing::ThrowsMessage<Error>(testing::StartsWith(each.first + each.second)));
    }
}

}  // namespace
}  // namespace spillway::sparse::samples
