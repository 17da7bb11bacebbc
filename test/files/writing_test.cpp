#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <random>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

const std::string one_by_one = "%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 2.5\n";

void write_one_by_one(const std::string &path) {
    write_matrix(path, from_dense({1, 1, {2.5F}}));
}

void expect_write_refusal(const std::string &path, const std::string &cause) {
    EXPECT_THAT([&] { write_one_by_one(path); }, testing::ThrowsMessage<Error>(path + ": " + cause));
}

/** The awkward floats, then random ones of every magnitude. */
Dense varied_floats() {
    using Limits = std::numeric_limits<float>;
    Dense array{100, 200, {0.0F, -0.0F, Limits::max(), Limits::denorm_min(), -Limits::infinity(), Limits::quiet_NaN()}};
    array.values.push_back(7.038531e-26F);
    for (std::mt19937 random(1); array.values.size() < 20000;) {
        const auto bits = static_cast<uint32_t>(random());
        float value = 0;
        std::memcpy(&value, &bits, sizeof(value));
        array.values.push_back(std::isnan(value) ? 1 : value);
    }
    return array;
}

bool have_same_bits(const std::vector<float> &a, const std::vector<float> &b) {
    const auto bytes = [](const std::vector<float> &values) {
        return std::string_view(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(float));
    };
    return bytes(a) == bytes(b);
}

TEST(Writing, SavesAndReloadsExactly) {
    const Folder folder;
    const Dense array = varied_floats();
    write_array(folder.path("x.npy"), array);
    EXPECT_EQ(read_array(folder.path("x.npy")).rows, array.rows);
    EXPECT_TRUE(have_same_bits(read_array(folder.path("x.npy")).values, array.values));

    const Matrix full = from_bsr({array.rows, array.columns, {array.rows, array.columns}, {0, 1}, {0}, array.values});
    for (const Matrix &matrix : {full, from_coo({4, 9, {2}, {8}, {}}), from_coo({3, 2, {}, {}, {}}), from_coo({})}) {
        for (const char *name : {"w.mtx", "w.NPZ"}) {
            write_matrix(folder.path(name), matrix);
            const Matrix reloaded = read_matrix(folder.path(name));
            EXPECT_TRUE(reloaded.pattern() == matrix.pattern()) << name;
            EXPECT_TRUE(have_same_bits(reloaded.values(), matrix.values())) << name;
        }
    }
}

TEST(Writing, GivesAnArrayItsLeadingDimensions) {
    const Folder folder;
    const std::vector<std::pair<Dense, std::vector<int>>> cases = {
        {{6, 1, {1, 2, 3, 4, 5, 6}}, {3, 1, 2}}, {{1, 2, {1, 2}}, {}}, {{0, 3, {}}, {65536, 65536, 0}}};
    for (const auto &[array, leading] : cases) {
        write_array(folder.path("x.npy"), array, leading);
        std::vector<int> found = {9};
        EXPECT_EQ(read_array(folder.path("x.npy"), found).values, array.values);
        EXPECT_EQ(found, leading);
    }
    for (const std::vector<int> &leading : {std::vector<int>{}, {2, 2}, {-1, -2}}) {
        EXPECT_THAT(
            [&] {
                write_array(folder.path("y.npy"), {2, 1, {1, 2}}, leading);
            },
            testing::ThrowsMessage<Error>(testing::HasSubstr("can't have the shape")));
    }
    EXPECT_THAT(folder.names(), ElementsAre("x.npy"));
}

TEST(Writing, IgnoresTheLocale) {
    struct DecimalComma : std::numpunct<char> {
        char do_decimal_point() const override {
            return ',';
        }
    };
    const Folder folder;
    const std::locale earlier = std::locale::global(std::locale(std::locale(), new DecimalComma));
    write_one_by_one(folder.path("w.mtx"));
    EXPECT_THAT(read_matrix(folder.path("w.mtx")).values(), ElementsAre(2.5F));
    std::locale::global(earlier);
    EXPECT_EQ(load(folder.path("w.mtx")), one_by_one);
}

TEST(Writing, RefusesABadTargetAndLeavesNothing) {
    const Folder folder;
    fs::create_directory(folder.path("folder.mtx"));
    fs::create_symlink("loop.mtx", folder.path("loop.mtx"));
    expect_write_refusal(folder.path("w.txt"), "a matrix is written as .mtx or .npz");
    expect_write_refusal(folder.path("missing/w.mtx"), "No such file or directory");
    expect_write_refusal(folder.path("folder.mtx"), "Is a directory");
    expect_write_refusal(folder.path("loop.mtx"), "Too many levels of symbolic links");
    EXPECT_THROW(write_array(folder.path("x.npy"), {2, 2, {1}}), Error);
    EXPECT_THROW(write_matrix(folder.path("w.npz"), from_coo({1, INT32_MAX, {}, {}, {}})), Error);
    EXPECT_THAT(folder.names(), ElementsAre("folder.mtx", "loop.mtx"));
}

TEST(Writing, KeepsTheEarlierFileWhenSpaceRunsOut) {
    const Dense array = varied_floats();
    for (const std::string name : {"w.mtx", "w.npz", "x.npy"}) {
        const Folder folder;
        const std::string path = folder.save(name, "earlier");
        rlimit earlier = {};
        getrlimit(RLIMIT_FSIZE, &earlier);
        const rlimit small = {70000, earlier.rlim_max};
        const auto handler = std::signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &small);
        std::string message;
        try {
            name == "x.npy" ? write_array(path, array) : write_matrix(path, from_dense(array));
        } catch (const Error &error) {
            message = error.what();
        }
        setrlimit(RLIMIT_FSIZE, &earlier);
        std::signal(SIGXFSZ, handler);
        EXPECT_EQ(message, path + ": File too large");
        EXPECT_EQ(load(path), "earlier");
        EXPECT_THAT(folder.names(), ElementsAre(name));
    }
}

TEST(Writing, KeepsAReadOnlyFile) {
    if (geteuid() == 0) {
        GTEST_SKIP() << "root may write to any file";
    }
    const Folder folder;
    fs::permissions(folder.save("w.mtx", "earlier"), fs::perms::owner_read);
    expect_write_refusal(folder.path("w.mtx"), "Permission denied");
    EXPECT_EQ(load(folder.path("w.mtx")), "earlier");
}

TEST(Writing, KeepsLinksAndPermissions) {
    const Folder folder;
    fs::permissions(folder.save("old.mtx", "earlier"), fs::perms{0660});
    fs::create_symlink("old.mtx", folder.path("to old.mtx"));
    fs::create_symlink("new.mtx", folder.path("to new.mtx"));
    const mode_t mask = umask(027);
    write_one_by_one(folder.path("to old.mtx"));
    write_one_by_one(folder.path("to new.mtx"));
    umask(mask);
    EXPECT_EQ(load(folder.path("old.mtx")), one_by_one);
    EXPECT_EQ(load(folder.path("new.mtx")), one_by_one);
    EXPECT_EQ(fs::status(folder.path("old.mtx")).permissions(), fs::perms{0660});
    EXPECT_EQ(fs::status(folder.path("new.mtx")).permissions(), fs::perms{0640});
    EXPECT_TRUE(fs::is_symlink(folder.path("to old.mtx")));
    EXPECT_THAT(folder.names(), testing::SizeIs(4));
}

TEST(Writing, GoesStraightToAPipeOrAnOpenDescriptor) {
    const Folder folder;
    ASSERT_EQ(mkfifo(folder.path("pipe.mtx").c_str(), 0600), 0);
    const int from_pipe = open(folder.path("pipe.mtx").c_str(), O_RDONLY | O_NONBLOCK);
    const int from_file = open(folder.save("held", "").c_str(), O_RDONLY);
    fs::create_symlink("/dev/fd/" + std::to_string(from_file), folder.path("descriptor.mtx"));
    write_one_by_one(folder.path("pipe.mtx"));
    write_one_by_one(folder.path("descriptor.mtx"));
    for (const int descriptor : {from_pipe, from_file}) {
        std::string text(one_by_one.size(), '\0');
        EXPECT_EQ(read(descriptor, text.data(), text.size()), text.size());
        EXPECT_EQ(text, one_by_one);
        close(descriptor);
    }
}

}  // namespace
}  // namespace spillway::sparse::samples
