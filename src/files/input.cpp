#include "files/input.h"

#include <cerrno>
#include <cstring>

#include <sys/stat.h>

#include "files/size_limits.h"

namespace spillway::sparse::files {

void Input::fail(const std::string &cause) const {
    throw Error(name() + ": " + cause);
}

InputFile::InputFile(const std::string &file) : path(file), stream(std::fopen(file.c_str(), "rbe"), std::fclose) {
    struct stat status = {};
    if (!stream || fstat(descriptor(), &status) != 0) {
        fail(std::strerror(errno));
    }
    if (S_ISDIR(status.st_mode)) {
        fail(std::strerror(EISDIR));
    }
    if (S_ISREG(status.st_mode)) {
        length = static_cast<uint64_t>(status.st_size);
    }
}

size_t InputFile::read(char *bytes, size_t count) {
    const size_t found = std::fread(bytes, 1, count, stream.get());
    if (std::ferror(stream.get()) != 0) {
        fail(std::strerror(errno));
    }
    return found;
}

std::optional<uint64_t> InputFile::size() const {
    return length;
}

const std::string &InputFile::name() const {
    return path;
}

int InputFile::descriptor() const {
    return fileno(stream.get());
}

void check_sides(const std::string &path, int rows, int columns) {
    if (rows > max_side || columns > max_side) {
        throw Error(path + ": a matrix of " + std::to_string(rows) + " by " + std::to_string(columns) +
                    " is past the limit of " + std::to_string(max_side) + " rows and columns");
    }
}

void check_packed_entries(const Input &input, uint64_t count, const std::string &remedy) {
    if (const uint64_t limit = max_packed_entries(input.file_bytes()); count > limit) {
        throw PastLimit(input.name() + ": it stores more entries than the limit for its size, " +
                        std::to_string(limit) + "; " + remedy);
    }
}

std::string excerpt(std::string_view text) {
    constexpr size_t longest = 40;
    constexpr std::string_view digits = "0123456789ABCDEF";
    std::string shown = "\"";
    for (const char each : text.substr(0, longest)) {
        const auto byte = static_cast<unsigned char>(each);
        if (byte >= ' ' && byte <= '~') {
            shown += each;
        } else {
            shown += {'\\', 'x', digits[byte / 16U], digits[byte % 16U]};
        }
    }
    return shown + (text.size() > longest ? "...\"" : "\"");
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char &each : lower) {
        if (each >= 'A' && each <= 'Z') {
            each = static_cast<char>(each - 'A' + 'a');
        }
    }
    return lower;
}

}  // namespace spillway::sparse::files
