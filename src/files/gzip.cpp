#include "files/codecs.h"

#include <cerrno>
#include <cstring>

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include "files/size_limits.h"

namespace spillway::sparse::files {
namespace {

class GzipStream final : public Input {
public:
    explicit GzipStream(const InputFile &source)
        : file(source), stream(nullptr, gzclose), limit(max_unpacked_size(file.file_bytes())) {
        // zlib closes the descriptor that it is given.
        const int copy = fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
        if (copy < 0) {
            file.fail(std::strerror(errno));
        }
        stream.reset(gzdopen(copy, "rb"));
        if (!stream) {
            close(copy);
            throw std::bad_alloc();
        }
    }

    size_t read(char *bytes, size_t count) override {
        const size_t found = gzfread(bytes, 1, count, stream.get());
        check_stream();
        unpacked += found;
        if (unpacked > limit) {
            fail("it unpacks to more than the limit for its size, " + std::to_string(limit) +
                 " bytes; unpack it first, with gunzip");
        }
        return found;
    }

    std::optional<uint64_t> size() const override {
        return std::nullopt;
    }

    uint64_t file_bytes() const override {
        return file.file_bytes();
    }

    void check_entries(uint64_t count) const override {
        check_packed_entries(*this, count, "unpack it first, with gunzip");
    }

    const std::string &name() const override {
        return file.name();
    }

    void skip_to_end() {
        std::vector<char> chunk(size_t{64} << 10U);
        while (read(chunk.data(), chunk.size()) > 0) {
        }
    }

    /** Unpacking alone is several times as fast as parsing, so a stream that says it is too long is tried first. Its
     * trailer is only a hint, since anything may follow a stream. */
    void refuse_early_if_too_long() {
        uint32_t length = 0;
        const auto trailer = static_cast<off_t>(file.file_bytes()) - static_cast<off_t>(sizeof(length));
        if (trailer < 0 || pread(file.descriptor(), &length, sizeof(length), trailer) <= 0 ||
            le32toh(length) <= limit) {
            return;
        }
        skip_to_end();
        if (gzrewind(stream.get()) != 0) {
            fail(std::strerror(errno));
        }
        unpacked = 0;
    }

private:
    void check_stream() const {
        int code = Z_OK;
        const std::string_view message = gzerror(stream.get(), &code);
        if (code == Z_MEM_ERROR) {
            throw std::bad_alloc();
        }
        if (code == Z_BUF_ERROR) {
            fail("the gzip stream is cut short");
        }
        if (code != Z_OK) {
            // zlib's messages start with its name for the descriptor.
            const std::string cause(message.substr(message.find(' ') + 1));
            fail(code == Z_ERRNO ? cause : "the gzip stream is damaged (" + cause + ")");
        }
    }

    const InputFile &file;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> stream;
    uint64_t limit;
    uint64_t unpacked = 0;
};

}  // namespace

Matrix read_gzipped(const InputFile &file, Matrix (*read)(Input &)) {
    GzipStream stream(file);
    stream.refuse_early_if_too_long();
    try {
        return read(stream);
    } catch (const PastLimit &) {
        throw;
    } catch (const Error &) {
        // Damage garbles the text long before the checksum, at the end, can tell that it is the cause.
        stream.skip_to_end();
        throw;
    }
}

}  // namespace spillway::sparse::files
