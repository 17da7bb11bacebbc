// The search for a launch's choices, on times that are made up, and a Tuning's file.

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>

#include <gmock/gmock.h>
#include <unistd.h>

#include <spillway/runtime.h>
#include <spillway/tune.h>

#include "runtime/window.h"
#include "tuning/search.h"
#include "window_cpu.h"

namespace spillway::runtime {
namespace {

using testing::HasSubstr;

/** Three versions, of which the last two have a pool. */
Outcome outcome_of(const TuningChoice &choice) {
    const std::array<int64_t, 3> bytes = {200000, 90000, 0};
    const int64_t limit = choice.shared_limit > 0 ? choice.shared_limit : 100000;
    const auto version =
        static_cast<size_t>(std::count_if(bytes.begin(), bytes.end(), [&](int64_t b) { return b > limit; }));
    return {version == 0       ? 0
            : choice.slots > 0 ? choice.slots
                               : 40,
            static_cast<int64_t>(version), bytes.at(version), choice.threads > 0 ? choice.threads : 256, 10};
}

Outcome searched(const std::function<double(const Outcome &)> &seconds) {
    Search search({0, 1000, 0, 3, 512, 0});
    for (int calls = 0; !search.is_over() && calls < 1000; calls++) {
        const Outcome outcome = outcome_of(search.current().choice);
        search.record(outcome, seconds(outcome));
    }
    EXPECT_TRUE(search.is_over());
    return outcome_of(search.current().choice);
}

TEST(Search, FindsTheFastestThroughNoiseWhereverItIs) {
    std::mt19937 random(1);
    for (int draw = 0; draw < 200; draw++) {
        const auto version = static_cast<int64_t>(random() % 3);
        const int64_t threads = 32 << random() % 5;
        const int64_t slots = version == 0 ? 0 : 10 << random() % 6;
        const auto steps = [](int64_t a, int64_t b) {
            return a == 0 || b == 0 ? 0 : std::abs(std::log2(static_cast<double>(a) / static_cast<double>(b)));
        };
        const Outcome found = searched([&](const Outcome &each) {
            const double noise = random() % 3 == 0 ? 0.15 : 0;
            return (each.version == version ? 1 : 1.5) * (1 + 0.1 * steps(each.striding_threads, threads)) *
                   (1 + 0.08 * steps(each.slots, slots)) * (1 + noise);
        });
        ASSERT_EQ(std::tuple(found.version, found.striding_threads, found.slots), std::tuple(version, threads, slots));
    }
}

TEST(Search, KeepsTheUsualChoicesWhereNoneIsClearlyFaster) {
    const Outcome found = searched([](const Outcome &each) { return each.slots == 320 ? 0.99 : 1; });
    EXPECT_EQ(std::tuple(found.version, found.striding_threads, found.slots), std::tuple(1, 256, 40));
}

class TuningFile : public testing::Test {
protected:
    void TearDown() override {
        std::filesystem::remove(path);
        use_tuning({});
    }

    /** The warning, if the text is refused. */
    std::string load(const std::string &text) {
        std::ofstream(path, std::ios::binary) << text;
        testing::internal::CaptureStderr();
        loaded = Tuning::load(path);
        std::string warning = testing::internal::GetCapturedStderr();
        EXPECT_EQ(loaded.launches.empty(), !warning.empty());
        return warning;
    }

    std::string version_1_with(const std::string &old, const std::string &replacement) const {
        return std::string(version_1).replace(version_1.find(old), old.size(), replacement);
    }

    const std::string path = testing::TempDir() + "tuning" + std::to_string(getpid()) + ".json";
    const std::string version_1 =
        R"({"version": 1, "launches": [{"name": "blur.s0", "device": "A \"GPU\"", "fingerprint": "fedcba9876543210",
            "blocks": [1024, 2047], "block_bytes": [65536, 131071], "slots": 264, "shared_limit": 0, "threads": 128,
            "seconds": 0.001, "untuned_seconds": 0.002}]})";
    Tuning loaded;
};

TEST_F(TuningFile, OfVersion1LoadsAndSavesWhole) {
    ASSERT_EQ(load("\xEF\xBB\xBF" + version_1 + "\r\n"), "");
    EXPECT_TRUE(loaded.launches.at(0).covers("A \"GPU\"", 0xFEDCBA9876543210, 2047, 65536));
    EXPECT_EQ(loaded.launches.at(0).choices(), "128 threads, 264 slots");
    loaded.save(path);
    EXPECT_EQ(Tuning::load(path).json(), loaded.json());
    EXPECT_THAT([&] { loaded.save(path + "/inside"); }, testing::ThrowsMessage<std::runtime_error>(HasSubstr(path)));
}

TEST_F(TuningFile, ThatIsDamagedIsIgnoredWithItsCause) {
    EXPECT_THAT(load(version_1_with("\"version\": 1", "\"version\": 2")), HasSubstr("of version 2"));
    EXPECT_THAT(load(version_1_with("264", "-1")), HasSubstr("slots must be"));
    EXPECT_THAT(load(version_1_with("264", "1.5")), HasSubstr("slots must be"));
    EXPECT_THAT(load(version_1_with("fedc", "1fedc")), HasSubstr("fingerprint"));
    EXPECT_THAT(load(version_1_with("\"threads\"", "\"thread\"")), HasSubstr("threads"));
    EXPECT_THAT(load(std::string("\xFF\xFE{\0}\0", 6)), HasSubstr("UTF-16"));
    EXPECT_THAT(load(std::string(5 << 20, '[')), HasSubstr("over 4 MB"));
    EXPECT_THAT(load(std::string(1 << 17, '[') + std::string(1 << 17, ']')), HasSubstr("is ignored"));
    for (size_t length = 0; length < version_1.size(); length += 7) {
        EXPECT_THAT(load(version_1.substr(0, length)), HasSubstr(path));
    }
    testing::internal::CaptureStderr();
    EXPECT_TRUE(Tuning::load(path + ".absent").launches.empty());
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("No such file"));
}

TEST_F(TuningFile, OfAnAotCallSizesItsPoolAndItsWorkspace) {
    test::Window window(100);
    Tuning tuning = tune([&] { return window.run(window_cpu) | (window.is_right() ? 0 : 1); });
    tuning.launches.at(0).slots = 11;
    tuning.save(path);
    use_tuning(Tuning::load(path));
    ASSERT_EQ(window.run(window_cpu), 0);
    EXPECT_EQ(release_pools(), 11 * 1024);
    Workspace workspace;
    ASSERT_EQ(query_workspace(workspace, [&] { return window.run(window_cpu); }), 0);
    EXPECT_EQ(workspace.host_bytes / 1024, 11);
}

}  // namespace
}  // namespace spillway::runtime
