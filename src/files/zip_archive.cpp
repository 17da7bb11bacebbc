#include "files/zip_archive.h"

#include <algorithm>

#include <zip.h>

#include "files/size_limits.h"

namespace spillway::sparse::files {
namespace {

using ZipSource = std::unique_ptr<zip_source_t, void (*)(zip_source_t *)>;

class ZipMember final : public Input {
public:
    ZipMember(zip_t *archive, const InputFile &source, const std::string &member)
        : file(source), label(file.name() + ": " + member),
          stream(zip_fopen(archive, member.c_str(), ZIP_FL_NOCASE), zip_fclose) {
        zip_stat_t status = {};
        if (!stream || zip_stat(archive, member.c_str(), ZIP_FL_NOCASE, &status) != 0) {
            fail(zip_strerror(archive));
        }
        unread = status.size;
    }

    size_t read(char *bytes, size_t count) override {
        size_t done = 0;
        while (done < count) {
            const zip_int64_t found = zip_fread(stream.get(), bytes + done, count - done);
            if (found < 0) {
                fail(std::string("the member is damaged (") + zip_file_strerror(stream.get()) + ")");
            }
            if (found == 0) {
                break;
            }
            done += static_cast<size_t>(found);
        }
        if (done > unread) {
            fail("the member is longer than the archive says");
        }
        unread -= done;
        return done;
    }

    std::optional<uint64_t> size() const override {
        return std::nullopt;
    }

    uint64_t file_bytes() const override {
        return file.file_bytes();
    }

    void check_entries(uint64_t count) const override {
        check_packed_entries(*this, count, "save it with compressed=False");
    }

    const std::string &name() const override {
        return label;
    }

private:
    const InputFile &file;
    std::string label;
    std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> stream;
    uint64_t unread = 0;
};

std::string describe_zip_error(int code) {
    if (code == ZIP_ER_NOZIP) {
        return "not a zip archive, or one that is cut short";
    }
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    std::string text = zip_error_strerror(&error);
    zip_error_fini(&error);
    return text;
}

bool add_zip_entry(zip_t *archive, const ZipEntry &entry) {
    std::vector<zip_buffer_fragment_t> parts;
    for (const std::string_view part : {std::string_view(entry.header), entry.data}) {
        if (!part.empty()) {
            parts.push_back({reinterpret_cast<zip_uint8_t *>(const_cast<char *>(part.data())), part.size()});
        }
    }
    zip_source_t *source = zip_source_buffer_fragment(archive, parts.data(), parts.size(), 0);
    const zip_int64_t added = source != nullptr ? zip_file_add(archive, entry.name.c_str(), source, 0) : -1;
    if (added < 0) {
        zip_source_free(source);
        return false;
    }
    constexpr zip_uint16_t first_of_january_1980 = 0x21;
    const auto index = static_cast<zip_uint64_t>(added);
    return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_dostime(archive, index, 0, first_of_january_1980, 0) == 0;
}

/** In memory, since libzip would replace a file by its own rules. */
ZipSource build_zip(const OutputFile &output, const std::vector<ZipEntry> &entries) {
    ZipSource bytes(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
    zip_t *archive = bytes ? zip_open_from_source(bytes.get(), ZIP_TRUNCATE, nullptr) : nullptr;
    if (archive == nullptr) {
        throw std::bad_alloc();
    }
    zip_source_keep(bytes.get());
    const auto add = [&](const ZipEntry &entry) { return add_zip_entry(archive, entry); };
    if (!std::all_of(entries.begin(), entries.end(), add) || zip_close(archive) != 0) {
        const std::string cause = zip_strerror(archive);
        zip_discard(archive);
        output.fail(cause);
    }
    return bytes;
}

}  // namespace

ZipReader::ZipReader(const InputFile &source) : file(source), archive(nullptr, zip_discard) {
    const std::optional<uint64_t> size = file.size();
    if (!size) {
        file.fail("a zip archive can't be read from a pipe or a device");
    }
    int code = ZIP_ER_NOZIP;
    archive.reset(*size > 0 ? zip_open(file.name().c_str(), ZIP_RDONLY, &code) : nullptr);
    if (!archive) {
        file.fail(describe_zip_error(code));
    }
    const uint64_t limit = max_unpacked_size(*size);
    uint64_t unpacked = 0;
    for (zip_int64_t index = zip_get_num_entries(archive.get(), 0); index-- > 0;) {
        zip_stat_t status = {};
        if (zip_stat_index(archive.get(), static_cast<zip_uint64_t>(index), 0, &status) != 0) {
            file.fail(zip_strerror(archive.get()));
        }
        if (status.size > limit - unpacked) {
            file.fail("it would unpack to more than the limit for its size, " + std::to_string(limit) +
                      " bytes; save it with compressed=False");
        }
        unpacked += status.size;
    }
}

bool ZipReader::has(const std::string &member) const {
    return zip_name_locate(archive.get(), member.c_str(), ZIP_FL_NOCASE) >= 0;
}

std::unique_ptr<Input> ZipReader::open(const std::string &member) const {
    if (!has(member)) {
        file.fail("the archive has no " + member);
    }
    return std::make_unique<ZipMember>(archive.get(), file, member);
}

void write_zip(OutputFile &output, const std::vector<ZipEntry> &entries) {
    const ZipSource bytes = build_zip(output, entries);
    std::vector<char> chunk(size_t{128} << 10U);
    zip_int64_t found = zip_source_open(bytes.get());
    while (found >= 0 && (found = zip_source_read(bytes.get(), chunk.data(), chunk.size())) > 0) {
        output.write({chunk.data(), static_cast<size_t>(found)});
    }
    if (found < 0) {
        output.fail(zip_error_strerror(zip_source_error(bytes.get())));
    }
}

}  // namespace spillway::sparse::files
