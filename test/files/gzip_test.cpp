#include <gmock/gmock.h>

#include "files/samples.h"

namespace spillway::sparse::samples {
namespace {

const std::string two_entries = "%%MatrixMarket matrix coordinate real general\n2 3 2\n1 3 1.5\n2 1 -25\n";

void expect_gzip_refusal(const std::string &bytes, const std::string &cause) {
    const Folder folder;
    EXPECT_THAT([&] { read_matrix(folder.save("w.mtx.gz", bytes)); },
                testing::ThrowsMessage<Error>(testing::StartsWith(folder.path("w.mtx.gz") + cause)));
}

/** Longer than the buffers of zlib and of the text reader. */
std::string many_entries() {
    std::string text = "%%MatrixMarket matrix coordinate real general\n1 1 50000\n";
    for (int line = 0; line < 50000; line++) {
        text += "1 1 0.5\n";
    }
    return text;
}

TEST(Gzip, ReadsOneMemberOrSeveralWithOrWithoutPadding) {
    for (const std::string &bytes : {gzipped(two_entries), gzipped(two_entries) + std::string(512, '\0'),
                                     gzipped(two_entries) + "words that are no trailer",
                                     gzipped(two_entries.substr(0, 58)) + gzipped(two_entries.substr(58))}) {
        for (const char *name : {"w.mtx.gz", "W.MTX.GZ"}) {
            EXPECT_EQ(describe(read_matrix(Folder().save(name, bytes))), "2x3 (0,2)=1.5 (1,0)=-25");
        }
    }
    EXPECT_EQ(describe(read_matrix(Folder().save("w.mtx.gz", gzipped(many_entries())))), "1x1 (0,0)=25000");
}

TEST(Gzip, AMistakeInTheTextGetsItsLine) {
    expect_gzip_refusal(gzipped(two_entries + "1 1 1\n"), ":5: there are more entries than the 2");
}

TEST(Gzip, AStreamCutAnywhereIsRefused) {
    const std::string whole = gzipped(two_entries);
    for (size_t length = 2; length < whole.size(); length++) {
        SCOPED_TRACE(length);
        expect_gzip_refusal(whole.substr(0, length), ": the gzip stream is cut short");
    }
}

TEST(Gzip, DamageIsNamedWhetherOrNotTheTextStillParses) {
    for (const char *damaged : {"0.7", "0x5"}) {
        std::string stored = gzipped(many_entries(), 0);
        expect_gzip_refusal(stored.replace(stored.find("0.5"), 3, damaged),
                            ": the gzip stream is damaged (incorrect data check)");
    }
}

TEST(Gzip, AStreamThatUnpacksPastTheLimitIsRefused) {
    const std::string mebibyte = gzipped(std::string(size_t{1} << 20U, ' '));
    std::string bytes = gzipped(two_entries);
    for (int i = 0; i < 256; i++) {
        bytes += mebibyte;
    }
    expect_gzip_refusal(bytes, ": it unpacks to more than the limit for its size, 268435456 bytes");
}

}  // namespace
}  // namespace spillway::sparse::samples
