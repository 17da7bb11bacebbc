#include "files/npy_header.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "files/size_limits.h"

namespace spillway::sparse::files {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr char native_order = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>';

/** Parses the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
class HeaderParser {
public:
    HeaderParser(const Input &source, std::string_view text) : input(source), rest(text) {}

    NpyHeader parse() {
        NpyHeader header;
        std::set<std::string_view> keys;
        expect("{");
        parse_items("}", [&] {
            const std::string_view key = parse_string();
            expect(":");
            keys.insert(key);
            if (key == "descr") {
                parse_type(header);
            } else if (key == "fortran_order") {
                header.is_fortran_order = parse_bool();
            } else if (key == "shape") {
                header.shape = parse_shape();
            } else {
                input.fail("the header has an unknown key, " + excerpt(key));
            }
        });
        if (keys.size() != 3) {
            input.fail("the header must give descr, fortran_order and shape");
        }
        return header;
    }

private:
    [[noreturn]] void fail() const {
        input.fail("the header is malformed at " + excerpt(rest));
    }

    void skip_spaces() {
        rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    }

    bool accept(std::string_view token) {
        skip_spaces();
        const bool is_next = rest.substr(0, token.size()) == token;
        rest.remove_prefix(is_next ? token.size() : 0);
        return is_next;
    }

    void expect(std::string_view token) {
        if (!accept(token)) {
            fail();
        }
    }

    template<typename ParseItem>
    void parse_items(std::string_view close, ParseItem parse_item) {
        while (!accept(close)) {
            parse_item();
            if (!accept(",")) {
                expect(close);
                return;
            }
        }
    }

    std::string_view parse_string() {
        const std::string_view quote = accept("\"") ? "\"" : "'";
        if (quote == "'") {
            expect(quote);
        }
        const std::string_view text = rest.substr(0, rest.find(quote));
        rest.remove_prefix(text.size());
        expect(quote);
        return text;
    }

    bool parse_bool() {
        if (accept("True")) {
            return true;
        }
        expect("False");
        return false;
    }

    std::vector<int64_t> parse_shape() {
        std::vector<int64_t> shape;
        expect("(");
        parse_items(")", [&] {
            skip_spaces();
            const auto [stop, error] = std::from_chars(rest.data(), rest.data() + rest.size(), shape.emplace_back());
            if (error != std::errc() || shape.back() < 0) {
                fail();
            }
            rest.remove_prefix(static_cast<size_t>(stop - rest.data()));
            accept("L");  // Python 2's long
        });
        return shape;
    }

    /** Leaves a width of 0 for a type that it can't take apart. */
    void parse_type(NpyHeader &header) {
        if (accept("[")) {
            input.fail("the array holds records, not numbers");
        }
        std::string_view type = parse_string();
        header.type = type;
        if (type.find_first_of("<>|=") == 0) {
            header.is_swapped = (type[0] == '<' || type[0] == '>') && type[0] != native_order;
            type.remove_prefix(1);
        }
        if (!type.empty()) {
            header.kind = type[0];
            const char *end = type.data() + type.size();
            if (std::from_chars(type.data() + 1, end, header.width).ptr != end) {
                header.width = 0;
            }
        }
    }

    const Input &input;
    std::string_view rest;
};

std::string read_header_part(Input &input, size_t count) {
    std::string bytes(count, '\0');
    if (input.read(bytes.data(), count) != count) {
        input.fail("the header is cut short");
    }
    return bytes;
}

size_t checked_count(const Input &input, const std::vector<int64_t> &shape) {
    int64_t count = std::find(shape.begin(), shape.end(), 0) == shape.end() ? 1 : 0;
    for (const int64_t extent : shape) {
        if (extent > max_entries || count * extent > max_entries) {
            input.fail("the shape " + shape_text(shape) + " is past the limit of " + std::to_string(max_entries) +
                       " values");
        }
        count *= extent;
    }
    return static_cast<size_t>(count);
}

}  // namespace

NpyHeader read_npy_header(Input &input) {
    std::string magic(npy_magic.size(), '\0');
    magic.resize(input.read(magic.data(), magic.size()));
    if (magic != npy_magic) {
        input.fail(magic.empty() ? "the file is empty" : "not a .npy array, since it starts with " + excerpt(magic));
    }
    const int version = static_cast<unsigned char>(read_header_part(input, 2)[0]);
    if (version < 1 || version > 3) {
        input.fail("version " + std::to_string(version) + " of the .npy format is unknown");
    }
    const std::string length_bytes = read_header_part(input, version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t i = length_bytes.size(); i-- > 0;) {
        length = length * 256 + static_cast<unsigned char>(length_bytes[i]);
    }
    if (length > max_npy_header_bytes) {
        input.fail("a header of " + std::to_string(length) + " bytes is past the limit of " +
                   std::to_string(max_npy_header_bytes));
    }
    NpyHeader header = HeaderParser(input, read_header_part(input, length)).parse();
    header.count = checked_count(input, header.shape);
    header.data_offset = npy_magic.size() + 2 + length_bytes.size() + length;
    return header;
}

std::string npy_header_bytes(const std::string &type, const std::vector<int64_t> &shape) {
    constexpr size_t alignment = 64;
    std::string text = std::string("{'descr': '") + native_order + type +
                       "', 'fortran_order': False, 'shape': " + shape_text(shape) + ", }";
    text.append(alignment - 1 - (npy_magic.size() + 4 + text.size()) % alignment, ' ');
    text += '\n';
    std::string bytes(npy_magic);
    bytes += {1, 0, static_cast<char>(text.size() % 256), static_cast<char>(text.size() / 256)};
    return bytes + text;
}

std::string shape_text(const std::vector<int64_t> &shape) {
    std::string text;
    for (const int64_t extent : shape) {
        text += (text.empty() ? "" : ", ") + std::to_string(extent);
    }
    return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace spillway::sparse::files
