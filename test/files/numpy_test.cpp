#include <cmath>
#include <numeric>

#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

using Members = std::map<std::string, std::string>;

void expect_refusal(const std::string &path, const std::string &cause) {
    EXPECT_THAT([&] { read_matrix(path); }, testing::ThrowsMessage<Error>(testing::StartsWith(path + ": " + cause)));
}

template<typename Stored>
void expect_each_order_is_read(const std::string &type, Stored one = 1, Stored two = 2) {
    const Folder folder;
    for (const char *order : {"<", ">"}) {
        SCOPED_TRACE(order + type);
        const std::string expected = "2x3 (0,1)=1 (1,0)=2";
        const std::string by_row = npy<Stored>(order + type, "(2, 3)", {0, one, 0, two, 0, 0});
        const std::string by_column = npy<Stored>(order + type, "(2, 3)", {0, two, one, 0, 0, 0}, true);
        EXPECT_EQ(describe(read_matrix(folder.save("w.npy", by_row))), expected);
        EXPECT_EQ(describe(read_matrix(folder.save("W.NPY", by_column))), expected);
    }
}

TEST(Npy, ReadsEachRealTypeInEachOrder) {
    expect_each_order_is_read<uint16_t>("f2", 0x3C00, 0x4000);
    expect_each_order_is_read<float>("f4");
    expect_each_order_is_read<double>("f8");
    expect_each_order_is_read<long double>("f" + std::to_string(sizeof(long double)));
    expect_each_order_is_read<int8_t>("i1");
    expect_each_order_is_read<int16_t>("i2");
    expect_each_order_is_read<int32_t>("i4");
    expect_each_order_is_read<int64_t>("i8");
    expect_each_order_is_read<uint8_t>("u1");
    expect_each_order_is_read<uint16_t>("u2");
    expect_each_order_is_read<uint32_t>("u4");
    expect_each_order_is_read<uint64_t>("u8");
    const Folder folder;
    EXPECT_EQ(describe(read_matrix(folder.save("w.npy", npy<uint8_t>("|b1", "(2,)", {0, 1})))), "1x2 (0,1)=1");
    EXPECT_EQ(describe(read_matrix(folder.save("w.npy", npy<double>("<f8", "(2,)", {-HUGE_VAL, std::nan("")})))),
              "1x2 (0,0)=-inf (0,1)=nan");
}

TEST(Npy, ReadsALargeArrayInFortranOrder) {
    std::vector<double> by_column(size_t{131} * 203);
    std::iota(by_column.begin(), by_column.end(), 0);
    const Dense array = read_array(Folder().save("x.npy", npy(">f8", "(131, 203)", by_column, true)));
    ASSERT_EQ(array.values.size(), by_column.size());
    for (size_t i = 0; i < by_column.size(); i++) {
        ASSERT_EQ(array.values[i], by_column[i % 203 * 131 + i / 203]);
    }
}

TEST(Npy, LeadingDimensionsMakeTheRowsInEitherOrder) {
    std::vector<float> in_c_order(size_t{2} * 3 * 4 * 5 * 70);
    std::iota(in_c_order.begin(), in_c_order.end(), 0);
    std::vector<float> in_fortran_order(in_c_order.size());
    for (size_t i = 0; i < in_c_order.size(); i++) {
        in_fortran_order[i] = in_c_order[(((i % 2 * 3 + i / 2 % 3) * 4 + i / 6 % 4) * 5 + i / 24 % 5) * 70 + i / 120];
    }
    for (const std::string &bytes :
         {npy("<f4", "(2, 3, 4, 5, 70)", in_c_order), npy("<f4", "(2, 3, 4, 5, 70)", in_fortran_order, true)}) {
        std::vector<int> leading = {9};
        const Dense array = read_array(Folder().save("x.npy", bytes), leading);
        EXPECT_THAT(leading, testing::ElementsAre(2, 3, 4, 5));
        EXPECT_EQ(array.rows, 120);
        EXPECT_EQ(array.columns, 70);
        EXPECT_EQ(array.values, in_c_order);
    }
}

TEST(Npy, AShapeThatMakesNoRowsIsRefused) {
    std::string too_many = "(";
    for (int axis = 0; axis < 65; axis++) {
        too_many += "1, ";
    }
    const std::vector<std::pair<std::string, std::string>> cases = {
        {npy<float>("<f4", "()", {1}), "expected from 1 to 64 dimensions, but there are 0"},
        {npy<float>("<f4", too_many + ")", {1}), "expected from 1 to 64 dimensions, but there are 65"},
        {npy<float>("<f4", "(65536, 65536, 65536, 65536, 0)", {}), "is past the limit of 2147483647 rows"},
        {npy<float>("|O", "()", {1}), "save_npz"},
    };
    std::vector<int> leading;
    for (const auto &each : cases) {
        EXPECT_THAT([&] { read_array(Folder().save("x.npy", each.first), leading); },
                    testing::ThrowsMessage<Error>(testing::HasSubstr(each.second)));
    }
    EXPECT_THROW(read_array(Folder().save("x.npy", npy<float>("<f4", "(1, 1, 1)", {1}))), Error);
}

TEST(Npy, ReadsEachVersionAndSpellingOfTheHeader) {
    for (const int version : {1, 2, 3}) {
        for (const char *header : {"{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }   \n",
                                   R"({"shape":(1,2),"descr":"u1","fortran_order":True})"}) {
            EXPECT_THAT(read_array(Folder().save("x.npy", npy_file(header, "\3\4", version))).values,
                        testing::ElementsAre(3, 4));
        }
    }
}

TEST(Npy, AMalformedFileGetsTheCause) {
    const std::string whole = npy<float>("<f4", "(2,)", {1, 2});
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"", "the file is empty"},
        {"1,2,3\n", "not a .npy array"},
        {whole.substr(0, 30), "the header is cut short"},
        {whole.substr(0, whole.size() - 1), "the data are cut short: the shape (2,) needs 8 bytes, but there are 7"},
        {whole + whole, "there are more data than the shape (2,) needs"},
        {npy_file("{}", "", 4), "version 4"},
        {npy_file("{}", "", 2).replace(11, 1, "\x7F"), "a header of 2130706434 bytes is past the limit"},
        {npy_file("{'descr': '<f4'}", ""), "the header must give descr, fortran_order and shape"},
        {npy_file("{'descr': [('a', '<f4')]}", ""), "the array holds records"},
        {npy<float>("<f4", "(-1,)", {}), "the header is malformed at \"-1"},
        {npy<float>("<f4", "()", {1}), "expected one or two dimensions, but the shape is ()"},
        {npy<float>("<f4", "(1, 1, 1)", {1}), "expected one or two dimensions"},
        {npy<float>("<c8", "(1,)", {1, 0}), "the values are complex"},
        {npy<float>("|O", "(1,)", {}), "expected floats, integers or booleans, but the type is \"|O\""},
        {npy<float>("|O", "()", {1}),
         "expected floats, integers or booleans, but the type is \"|O\", a pickle; save a sparse matrix with "
         "scipy.sparse.save_npz"},
        {npy<float>("<f3", "(1,)", {}), "expected a width that NumPy has"},
        {npy<double>("<f8", "(2,)", {1, -1e39}), "value 1 (counting from 0) is outside the range of float32"},
        {npy<float>("<f4", "(40000, 40000)", {1}), "the data are cut short"},
        {npy<float>("<f4", "(65536, 65536)", {1}), "the shape (65536, 65536) is past the limit"},
        {npy<float>("<f4", "(2000000000, 0)", {}), "a matrix of 2000000000 by 0 is past the limit"},
    };
    for (const auto &[bytes, cause] : cases) {
        expect_refusal(Folder().save("w.npy", bytes), cause);
    }
}

std::string index_array(const std::vector<int32_t> &values) {
    return npy("<i4", "(" + std::to_string(values.size()) + ",)", values);
}

std::string format_array(const std::string &name) {
    return npy<char>("|S3", "()", {name.begin(), name.end()});
}

/** The CSR form of [[0, 0, 1, 2], [0, 0, 3, 0]] with its last zero stored, and with `changes`. */
Members csr_with(Members changes) {
    changes.insert({{"format.npy", format_array("csr")},
                    {"shape.npy", npy<int64_t>("<i8", "(2,)", {2, 4})},
                    {"indptr.npy", index_array({0, 2, 4})},
                    {"indices.npy", index_array({2, 3, 2, 3})},
                    {"data.npy", npy<float>("<f4", "(4,)", {1, 2, 3, 0})}});
    return changes;
}

Members bsr_with(const std::string &data) {
    return csr_with({{"format.npy", format_array("bsr")},
                     {"indptr.npy", index_array({0, 1})},
                     {"indices.npy", index_array({1})},
                     {"data.npy", data}});
}

TEST(Npz, ReadsEachFormatCompressedOrNot) {
    const std::vector<Members> cases = {
        csr_with({}),
        csr_with({{"format.npy", npy<uint32_t>(">U3", "()", {'c', 's', 'r'})}}),
        csr_with({{"indices.npy", npy<int64_t>(">i8", "(4,)", {3, 2, 2, 3})},
                  {"data.npy", npy<int16_t>(">i2", "(4,)", {2, 1, 3, 0})}}),
        csr_with({{"format.npy", format_array("csc")},
                  {"indptr.npy", index_array({0, 0, 0, 2, 4})},
                  {"indices.npy", index_array({0, 1, 0, 1})},
                  {"data.npy", npy<double>("<f8", "(4,)", {1, 3, 2, 0})}}),
        csr_with({{"format.npy", format_array("coo")},
                  {"row.npy", index_array({0, 0, 1, 1})},
                  {"col.npy", index_array({2, 3, 2, 3})}}),
        csr_with({{"format.npy", format_array("coo")},
                  {"coords.npy", npy<int32_t>("<i4", "(2, 4)", {0, 0, 1, 1, 2, 3, 2, 3})}}),
        csr_with({{"format.npy", format_array("coo")},
                  {"coords.npy", npy<int32_t>("<i4", "(2, 4)", {0, 2, 0, 3, 1, 2, 1, 3}, true)}}),
        bsr_with(npy<float>("<f4", "(1, 2, 2)", {1, 2, 3, 0})),
        bsr_with(npy<float>("<f4", "(1, 2, 2)", {1, 3, 2, 0}, true)),
    };
    for (size_t i = 0; i < cases.size(); i++) {
        for (const bool compress : {false, true}) {
            EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", cases[i], compress))),
                      "2x4 (0,2)=1 (0,3)=2 (1,2)=3 (1,3)=0")
                << "case " << i;
        }
    }
}

TEST(Npz, IgnoresWhateverFollowsTheLastOffset) {
    const std::string junk_indices = npy<int64_t>("<i8", "(6,)", {2, 3, 2, 3, -7, 1LL << 40});
    const auto blocks_with_a_spare = [](const std::vector<double> &values, bool is_fortran_order) {
        Members members = bsr_with(npy("<f8", "(2, 2, 2)", values, is_fortran_order));
        members["indices.npy"] = index_array({1, -7});
        return members;
    };
    const std::vector<Members> cases = {
        csr_with({{"indices.npy", junk_indices}, {"data.npy", npy<double>("<f8", "(6,)", {1, 2, 3, 0, 1e300, 9})}}),
        csr_with({{"format.npy", format_array("csc")},
                  {"indptr.npy", index_array({0, 0, 0, 2, 4})},
                  {"indices.npy", index_array({0, 1, 0, 1, 99})},
                  {"data.npy", npy<float>("<f4", "(5,)", {1, 3, 2, 0, 9})}}),
        blocks_with_a_spare({1, 2, 3, 0, 1e300, 9, 9, 9}, false),
        blocks_with_a_spare({1, 1e300, 3, 9, 2, 9, 0, 9}, true),
    };
    for (size_t i = 0; i < cases.size(); i++) {
        EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", cases[i]))), "2x4 (0,2)=1 (0,3)=2 (1,2)=3 (1,3)=0")
            << "case " << i;
    }
    EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", csr_with({{"indptr.npy", index_array({0, 0, 0})}})))),
              "2x4");
}

/** Three diagonals of four values, which count from 0. */
Members dia_with(const std::vector<int32_t> &shape, const std::string &offsets) {
    return {{"format.npy", format_array("dia")},
            {"shape.npy", index_array(shape)},
            {"offsets.npy", offsets},
            {"data.npy", npy<float>("<f4", "(3, 4)", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11})}};
}

TEST(Npz, ReadsDiagonalsWithoutTheirPadding) {
    const std::vector<std::pair<Members, std::string>> cases = {
        {dia_with({3, 4}, index_array({0, -1, 2})), "3x4 (0,2)=10 (1,0)=4 (1,1)=1 (1,3)=11 (2,1)=5 (2,2)=2"},
        {dia_with({3, 2}, npy<int8_t>("|i1", "(3,)", {0, -1, 20})), "3x2 (1,0)=4 (1,1)=1 (2,1)=5"},
        {dia_with({5, 6}, index_array({INT32_MIN, INT32_MAX, 2})), "5x6 (0,2)=10 (1,3)=11"},
    };
    for (const auto &[members, expected] : cases) {
        EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", members))), expected);
    }
}

TEST(Npz, OneDimensionMakesOneRow) {
    for (const char *format : {"csr", "coo"}) {
        const Members members = {{"format.npy", format_array(format)},
                                 {"shape.npy", index_array({4})},
                                 {"indptr.npy", index_array({0, 2})},
                                 {"indices.npy", index_array({3, 1})},
                                 {"coords.npy", npy<int32_t>("<i4", "(1, 2)", {3, 1})},
                                 {"data.npy", npy<float>("<f4", "(2,)", {5, 6})}};
        EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", members))), "1x4 (0,1)=6 (0,3)=5") << format;
    }
}

TEST(Npz, BooleanDuplicatesAreOne) {
    const Members members =
        csr_with({{"indices.npy", index_array({2, 2, 3, 3})}, {"data.npy", npy<uint8_t>("|b1", "(4,)", {1, 1, 0, 0})}});
    EXPECT_EQ(describe(read_matrix(Folder().save_zip("w.npz", members))), "2x4 (0,2)=1 (1,3)=0");
}

TEST(Npz, AMalformedMatrixGetsItsMemberAndTheCause) {
    const std::vector<std::pair<Members, std::string>> cases = {
        {{{"arr_0.npy", index_array({1})}}, "not a sparse matrix from scipy.sparse.save_npz"},
        {csr_with({{"format.npy", format_array("lil")}}), "the format is \"lil\""},
        {csr_with({{"format.npy", index_array({1})}}), "format.npy: expected one short string"},
        {csr_with({{"format.npy", format_array("coo")}}), "the archive has no row.npy"},
        {csr_with({{"shape.npy", index_array({2, 4, 1})}}), "shape.npy: expected the shape (2,)"},
        {csr_with({{"shape.npy", index_array({INT32_MAX, 4})}}), "a matrix of 2147483647 by 4 is past the limit"},
        {csr_with({{"indptr.npy", index_array({0, 4})}}), "indptr.npy: expected the shape (3,)"},
        {csr_with({{"indptr.npy", index_array({0, 2, 5})}}), "the row offsets must rise"},
        {csr_with({{"indptr.npy", index_array({0, 4, 2})}}), "the row offsets must rise"},
        {csr_with({{"format.npy", format_array("csc")}, {"shape.npy", index_array({4})}}),
         "shape.npy: expected the shape (2,)"},
        {csr_with({{"format.npy", format_array("dia")}}), "data.npy: the values of a dia matrix can't"},
        {dia_with({3, 4}, index_array({0, 1})), "offsets.npy: expected the shape (3,)"},
        {dia_with({3, 4}, index_array({-1, 0, -1})), "offsets.npy: diagonal -1 is given twice"},
        {dia_with({3, 4}, npy<int64_t>("<i8", "(3,)", {0, 1, -(1LL << 32)})), "offsets.npy: value 2"},
        {csr_with({{"indices.npy", index_array({2, 3, 2, 4})}}), "column 4 is outside"},
        {csr_with({{"indices.npy", index_array({2, 3, 2, -1})}}), "indices.npy: value 3 (counting from 0) is outside"},
        {csr_with({{"indices.npy", npy<int64_t>("<i8", "(4,)", {1LL << 32, 1, 2, 3})}}), "indices.npy: value 0"},
        {csr_with({{"indices.npy", npy<float>("<f4", "(4,)", {0, 1, 2, 3})}}), "indices.npy: expected integers"},
        {csr_with({{"data.npy", npy<float>("<f4", "(0,)", {})}}), "indices.npy: expected the shape (0,)"},
        {csr_with({{"data.npy", npy<float>("<f4", "()", {1})}}), "data.npy: the values of a csr matrix can't"},
        {csr_with({{"data.npy", npy<double>("<c8", "(4,)", {1, 2, 3, 4})}}), "data.npy: the values are complex"},
        {csr_with({{"data.npy", npy<float>("<f4", "(2000000000,)", {1})},
                   {"indices.npy", npy<int32_t>("<i4", "(2000000000,)", {1})}}),
         "indices.npy: the data are cut short"},
        {bsr_with(npy<float>("<f4", "(1, 1, 3)", {1, 2, 3})), "data.npy: blocks of (1, 3) don't divide"},
        {bsr_with(npy<float>("<f4", "(1, 0, 2)", {})), "data.npy: blocks of (0, 2) don't divide"},
    };
    for (const auto &[members, cause] : cases) {
        expect_refusal(Folder().save_zip("w.npz", members), cause);
    }
}

/** Changes the unpacked size that the archive's directory gives for its first member. */
std::string claiming_size(std::string archive, uint32_t size) {
    const size_t field = archive.find("PK\1\2") + 24;
    for (size_t i = 0; i < 4; i++) {
        archive[field + i] = static_cast<char>(size >> (8 * i));
    }
    return archive;
}

TEST(Npz, ADamagedOrLyingArchiveIsRefused) {
    const Folder folder;
    const std::string stored = load(folder.save_zip("w.npz", csr_with({})));
    expect_refusal(folder.save("w.npz", ""), "not a zip archive");
    expect_refusal(folder.save("w.npz", stored.substr(0, stored.size() - 30)), "not a zip archive, or one that is cut");
    std::string flipped = stored;
    flipped[flipped.find("}\n") + 2] ^= 1;
    expect_refusal(folder.save("w.npz", flipped), "data.npy: the member is damaged");

    const std::string deflated = load(folder.save_zip("w.npz", csr_with({}), true));
    expect_refusal(folder.save("w.npz", claiming_size(deflated, 1U << 30U)), "it would unpack to more than the limit");
    expect_refusal(folder.save("w.npz", claiming_size(deflated, 20)), "data.npy: the member is ");
}

}  // namespace
}  // namespace spillway::sparse::samples
