#include <spillway/sparse/files.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

namespace spillway::sparse {
namespace {

/** Reads a file's lines of integers, passing over blank ones. */
class NumberLines {
public:
    explicit NumberLines(const std::string &file) : path(file), stream(file, std::ios::binary) {
        if (!stream) {
            throw Error(path + ": " + std::strerror(errno));
        }
    }

    [[noreturn]] void fail(const std::string &cause) const {
        throw Error(path + ":" + std::to_string(std::max(line_number, 1)) + ": " + cause);
    }

    /** Empty at the end of the file. */
    std::vector<int32_t> next() {
        std::vector<int32_t> numbers;
        for (std::string line; numbers.empty() && std::getline(stream, line);) {
            const bool has_byte_order_mark = ++line_number == 1 && line.rfind("\xEF\xBB\xBF", 0) == 0;
            for (size_t start = line.find_first_not_of(separators, has_byte_order_mark ? 3 : 0);
                 start != std::string::npos;) {
                const size_t end = std::min(line.find_first_of(separators, start), line.size());
                const auto [stop, error] = std::from_chars(&line[start], &line[end], numbers.emplace_back());
                if (error != std::errc() || stop != &line[end] || numbers.back() < 0) {
                    fail("item " + std::to_string(numbers.size()) + " is not a whole number from 0 to 2147483647");
                }
                start = line.find_first_not_of(separators, end);
            }
        }
        if (stream.bad()) {
            throw Error(path + ": " + std::strerror(errno));
        }
        return numbers;
    }

    std::vector<int32_t> expect(int64_t count, const std::string &what) {
        std::vector<int32_t> numbers = count > 0 ? next() : std::vector<int32_t>();
        if (static_cast<int64_t>(numbers.size()) != count) {
            fail("expected " + std::to_string(count) + " " + what + ", but found " + std::to_string(numbers.size()));
        }
        return numbers;
    }

private:
    static constexpr const char *separators = ", \t\r";

    std::string path;
    std::ifstream stream;
    int line_number = 0;
};

}  // namespace

Pattern read_smtx(const std::string &path) {
    NumberLines lines(path);
    const std::vector<int32_t> header = lines.expect(3, "numbers (rows, columns, nonzeros)");
    std::vector<int32_t> offsets = lines.expect(int64_t{header[0]} + 1, "row offsets");
    if (offsets.front() != 0 || offsets.back() != header[2] || !std::is_sorted(offsets.begin(), offsets.end())) {
        lines.fail("the row offsets must rise from 0 to the number of nonzeros, " + std::to_string(header[2]));
    }
    std::vector<int32_t> indices = lines.expect(header[2], "column indices");
    const auto widest = std::max_element(indices.begin(), indices.end());
    if (widest != indices.end() && *widest >= header[1]) {
        lines.fail("column " + std::to_string(*widest) + " is outside a matrix of " + std::to_string(header[1]) +
                   " columns");
    }
    if (!lines.next().empty()) {
        lines.fail("unexpected numbers after the column indices");
    }
    return {header[0], header[1], std::move(offsets), std::move(indices)};
}

}  // namespace spillway::sparse
