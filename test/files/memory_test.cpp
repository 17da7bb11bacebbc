// What a small file can make a reader hold, and the limit on that.

#include <cmath>
#include <fstream>
#include <random>

#include <malloc.h>

#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

/** Each test's file stores this many values, which would take 48 MiB as float32 alone. */
constexpr int many = 12 << 20;
constexpr int least_limit = 32 << 20;

std::string bytes_array(const std::string &shape, const std::string &values, bool is_fortran_order = false) {
    return npy_file("{'descr': '|i1', 'fortran_order': " + std::string(is_fortran_order ? "True" : "False") +
                        ", 'shape': (" + shape + ",)}\n",
                    values);
}

std::string repeated(char value, int count) {
    return bytes_array(std::to_string(count), std::string(static_cast<size_t>(count), value));
}

std::string list_of(const std::vector<int32_t> &values) {
    return npy("<i4", "(" + std::to_string(values.size()) + ",)", values);
}

std::string save_npz(const Folder &folder, const std::string &format, const std::vector<int32_t> &shape,
                     std::map<std::string, std::string> members) {
    members["format.npy"] = npy<char>("|S3", "()", {format.begin(), format.end()});
    members["shape.npy"] = list_of(shape);
    return folder.save_zip("w.npz", members, true);
}

int64_t peak_kibibytes() {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") {
    }
    int64_t peak = 0;
    status >> peak;
    return peak;
}

void expect_little_memory(const std::string &path, const std::string &expected) {
    malloc_trim(0);
    if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
        GTEST_SKIP() << "this system can't reset the peak of a process's memory";
    }
    const int64_t before = peak_kibibytes();
    std::string found;
    try {
        found = describe(read_matrix(path));
    } catch (const Error &error) {
        found = error.what();
    }
    EXPECT_THAT(found, testing::EndsWith(expected));
    EXPECT_LT(peak_kibibytes() - before, 44 << 10) << expected;
}

TEST(ReadersMemory, DoesNotFollowZerosOrPadding) {
    const Folder folder;
    std::string values(many, 0);
    values[1] = 5;
    expect_little_memory(folder.save("w.npy", bytes_array("3072, 4096", values)), "3072x4096 (0,1)=5");
    expect_little_memory(folder.save("w.npy", bytes_array("3072, 4096", values, true)), "3072x4096 (1,0)=5");
    // A DIA file's padding does not count against the limit either.
    values.resize(size_t{3} * many);
    for (const bool is_fortran_order : {false, true}) {
        const std::string data = bytes_array("3, " + std::to_string(many), values, is_fortran_order);
        expect_little_memory(
            save_npz(folder, "dia", {2, 2}, {{"offsets.npy", list_of({0, -1, 1})}, {"data.npy", data}}),
            is_fortran_order ? "2x2 (1,0)=5" : "2x2 (1,1)=5");
    }
    expect_little_memory(
        save_npz(folder, "dia", {2, 2},
                 {{"offsets.npy", repeated(0, many)}, {"data.npy", bytes_array(std::to_string(many) + ", 0", "")}}),
        "diagonal 0 is given twice");
}

TEST(ReadersMemory, DoesNotFollowSpareCapacityOrDuplicates) {
    const Folder folder;
    for (const int used : {1, many}) {
        const std::string sum = std::to_string(used);
        for (const std::string format : {"csr", "csc", "bsr"}) {
            const std::string shape = std::to_string(many) + (format == "bsr" ? ", 1, 1" : "");
            expect_little_memory(save_npz(folder, format, {2, 2},
                                          {{"indptr.npy", list_of({0, 0, used})},
                                           {"indices.npy", repeated(1, many)},
                                           {"data.npy", bytes_array(shape, std::string(many, 1))}}),
                                 "2x2 (1,1)=" + sum);
        }
    }
    const std::string ones = repeated(1, many);
    expect_little_memory(save_npz(folder, "coo", {2, 2}, {{"row.npy", ones}, {"col.npy", ones}, {"data.npy", ones}}),
                         "2x2 (1,1)=12582912");

    std::string lines;
    for (int line = 0; line < 1 << 20; line++) {
        lines += "2 1\n";
    }
    const std::string member = gzipped(lines);
    const std::string head = gzipped("%%MatrixMarket matrix coordinate pattern symmetric\n2 2 3145728\n");
    expect_little_memory(folder.save("w.mtx.gz", head + member + member + member), "2x2 (0,1)=3145728 (1,0)=3145728");
}

TEST(ReadersMemory, DuplicatesThatAreSummedOnTheWayGiveTheSameBits) {
    // The cycle makes the file small. Its values span so many exponents that rounding any partial sum would show.
    constexpr size_t cycle = 1001;
    constexpr size_t count = 2500000;
    std::mt19937 random(1);
    Coo coo{5, 7, {}, {}, {}};
    for (size_t i = 0; i < count; i++) {
        const bool is_new = i < cycle;
        coo.row_indices.push_back(is_new ? static_cast<int32_t>(random() % 5) : coo.row_indices[i - cycle]);
        coo.column_indices.push_back(is_new ? static_cast<int32_t>(random() % 7) : coo.column_indices[i - cycle]);
        const float value =
            is_new ? std::ldexp(static_cast<float>(random()), -static_cast<int>(random() % 60)) : coo.values[i - cycle];
        coo.values.push_back(i / cycle == count / cycle / 2 ? -value : value);
    }
    const Folder folder;
    const std::string path = save_npz(folder, "coo", {5, 7},
                                      {{"row.npy", list_of(coo.row_indices)},
                                       {"col.npy", list_of(coo.column_indices)},
                                       {"data.npy", npy("<f4", "(2500000,)", coo.values)}});
    ASSERT_LT(load(path).size(), size_t{1} << 20U);
    EXPECT_EQ(read_matrix(path).values(), from_coo(coo).values());
}

TEST(ReadersMemory, TooManyEntriesForAFilesSizeAreRefusedBeforeTheyAreRead) {
    const Folder folder;
    const std::string cause = "it stores more entries than the limit for its size, 33554432; ";
    const std::string for_npz = "data.npy: " + cause + "save it with compressed=False";
    // The values are missing, so a reader that went on to them would give another cause.
    const std::string claim = bytes_array(std::to_string(least_limit + 1), "");
    const std::string indices = repeated(0, least_limit + 1);
    expect_little_memory(save_npz(folder, "coo", {1, 1}, {{"data.npy", claim}}), for_npz);
    for (const char *format : {"csr", "csc"}) {
        expect_little_memory(
            save_npz(folder, format, {1, 1},
                     {{"indptr.npy", list_of({0, least_limit + 1})}, {"indices.npy", indices}, {"data.npy", claim}}),
            for_npz);
    }
    expect_little_memory(save_npz(folder, "bsr", {8000, 8000},
                                  {{"indptr.npy", list_of({0, 1})},
                                   {"indices.npy", list_of({0})},
                                   {"data.npy", bytes_array("1, 8000, 8000", "")}}),
                         for_npz);
    const std::string diagonals = bytes_array("3, " + std::to_string(many), std::string(size_t{3} * many, 1));
    expect_little_memory(
        save_npz(folder, "dia", {many, many}, {{"offsets.npy", list_of({0, -1, 1})}, {"data.npy", diagonals}}),
        for_npz);
    for (const std::string head : {"coordinate real general\n1 1 33554433", "coordinate real symmetric\n2 2 16777217",
                                   "array real general\n8000 8000"}) {
        expect_little_memory(folder.save("w.mtx.gz", gzipped("%%MatrixMarket matrix " + head)),
                             cause + "unpack it first, with gunzip");
    }
    expect_little_memory(
        folder.save("w.mtx.gz", gzipped("%%MatrixMarket matrix coordinate real general\n1 1 33554432")),
        "the file ends after 0 of its 33554432 entries");
}

}  // namespace
}  // namespace spillway::sparse::samples
