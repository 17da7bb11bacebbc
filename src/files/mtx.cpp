#include "files/codecs.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include <spillway/sparse/formats.h>

#include "files/entry_list.h"
#include "files/size_limits.h"
#include "files/text.h"

namespace spillway::sparse::files {
namespace {

enum class Symmetry { General, Symmetric, Skew };

struct Banner {
    bool is_array = false;
    bool has_values = true;
    Symmetry symmetry = Symmetry::General;
};

std::string read_keyword(TextReader &text, const char *what, const std::vector<std::string> &choices) {
    const std::string_view word = text.word(what);
    std::string keyword = lower_case(word);
    if (keyword == "complex") {
        text.fail("the values are complex, and only real ones can be read");
    }
    if (std::find(choices.begin(), choices.end(), keyword) == choices.end()) {
        std::string listed;
        for (const std::string &choice : choices) {
            listed += (listed.empty() ? "" : ", ") + choice;
        }
        text.fail(std::string(what) + " is " + excerpt(word) + ", which is not one of: " + listed);
    }
    return keyword;
}

Banner read_banner(TextReader &text) {
    const std::string_view first_word = text.find_word() ? text.word("%%MatrixMarket") : "";
    const std::string mark = lower_case(first_word);
    if (mark != "%%matrixmarket" && mark != "%matrixmarket") {
        text.fail("expected a first line like \"%%MatrixMarket matrix coordinate real general\", but found " +
                  (mark.empty() ? "no text" : excerpt(first_word)));
    }
    text.start_comments_with('%');
    read_keyword(text, "the object", {"matrix"});
    Banner banner;
    banner.is_array = read_keyword(text, "the format", {"coordinate", "array"}) == "array";
    banner.has_values =
        read_keyword(text, "the field", {"real", "double", "integer", "unsigned-integer", "pattern"}) != "pattern";
    const std::string symmetry =
        read_keyword(text, "the symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
    if (symmetry != "general") {
        banner.symmetry = symmetry == "skew-symmetric" ? Symmetry::Skew : Symmetry::Symmetric;
    }
    text.skip_rest_of_line();
    if (banner.is_array && !banner.has_values) {
        text.fail("an array can't be a pattern");
    }
    return banner;
}

void add_with_mirror(EntryList &entries, Symmetry symmetry, int32_t row, int32_t column, float value) {
    entries.add(row, column, value);
    if (symmetry != Symmetry::General && row != column) {
        entries.add(column, row, symmetry == Symmetry::Skew ? -value : value);
    }
}

/** Calls `read_line` on each of the lines that remain, of which there must be `count`. */
template<typename ReadLine>
void read_entry_lines(TextReader &text, int64_t count, ReadLine read_line) {
    for (int64_t found = 0; found < count; found++) {
        if (!text.find_word()) {
            text.fail("the file ends after " + std::to_string(found) + " of its " + std::to_string(count) + " entries");
        }
        read_line();
    }
    if (text.find_word()) {
        text.fail("there are more entries than the " + std::to_string(count) + " that the size line gives");
    }
}

Matrix read_coordinates(const Input &input, TextReader &text, const Banner &banner, int rows, int columns) {
    const int64_t count = text.whole_number("the number of entries", 0, max_entries);
    text.end_line("the number of entries");
    const uint64_t with_mirrors = static_cast<uint64_t>(count) * (banner.symmetry == Symmetry::General ? 1 : 2);
    input.check_entries(with_mirrors);
    EntryList entries(input, rows, columns, with_mirrors);
    read_entry_lines(text, count, [&] {
        const auto row = static_cast<int32_t>(text.whole_number("the row", 1, rows) - 1);
        const auto column = static_cast<int32_t>(text.whole_number("the column", 1, columns) - 1);
        float value = 1;
        if (banner.has_values) {
            value = text.real_number("the value");
            text.end_line("the value");
        } else {
            // Some pattern files have values all the same. The banner decides, as it does in SciPy.
            text.skip_rest_of_line();
        }
        if (banner.symmetry == Symmetry::Skew && row == column && value != 0) {
            text.fail("the diagonal of a skew-symmetric matrix must be zero");
        }
        add_with_mirror(entries, banner.symmetry, row, column, value);
    });
    return entries.to_matrix();
}

/** The values go down each column in turn. A symmetry leaves out those that it implies. */
Matrix read_columns(const Input &input, TextReader &text, Symmetry symmetry, int rows, int columns) {
    text.end_line("the number of columns, in an array file");
    const int64_t size = int64_t{rows} * columns;
    if (size > max_entries) {
        text.fail("an array of " + std::to_string(size) + " values is past the limit of " +
                  std::to_string(max_entries));
    }
    input.check_entries(static_cast<uint64_t>(size));
    EntryList entries(input, rows, columns);
    const bool is_triangle = symmetry != Symmetry::General;
    const int gap = symmetry == Symmetry::Skew ? 1 : 0;
    const int64_t side = rows - gap;
    int32_t row = gap;
    int32_t column = 0;
    read_entry_lines(text, is_triangle ? side * (side + 1) / 2 : size, [&] {
        const float value = text.real_number("the value");
        text.end_line("the value; an array has one on each line, column by column");
        if (value != 0) {
            add_with_mirror(entries, symmetry, row, column, value);
        }
        if (++row == rows) {
            column++;
            row = is_triangle ? column + gap : 0;
        }
    });
    return entries.to_matrix();
}

}  // namespace

Matrix read_mtx(Input &input) {
    TextReader text(input);
    const Banner banner = read_banner(text);
    text.find_word();
    const auto rows = static_cast<int>(text.whole_number("the number of rows", 0, max_side));
    const auto columns = static_cast<int>(text.whole_number("the number of columns", 0, max_side));
    if (banner.symmetry != Symmetry::General && rows != columns) {
        text.fail("a matrix with a symmetry must be square");
    }
    return banner.is_array ? read_columns(input, text, banner.symmetry, rows, columns)
                           : read_coordinates(input, text, banner, rows, columns);
}

void write_mtx(OutputFile &output, const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    output.write("%%MatrixMarket matrix coordinate real general\n" + std::to_string(pattern.rows()) + " " +
                 std::to_string(pattern.columns()) + " " + std::to_string(pattern.nonzeros()) + "\n");

    constexpr ptrdiff_t longest_line = 64;
    std::vector<char> buffer(size_t{64} << 10U);
    char *const end = buffer.data() + buffer.size();
    char *next = buffer.data();
    const auto put = [&](char after, auto... number) {
        next = std::to_chars(next, end - 1, number...).ptr;
        *next++ = after;
    };
    const auto flush = [&] {
        output.write({buffer.data(), static_cast<size_t>(next - buffer.data())});
        next = buffer.data();
    };
    const std::vector<float> &values = matrix.values();
    for (size_t row = 1, entry = 0; row < pattern.offsets().size(); row++) {
        for (; entry < static_cast<size_t>(pattern.offsets()[row]); entry++) {
            put(' ', row);
            put(' ', pattern.indices()[entry] + 1);
            // Not the shortest digits: read as float64 and then rounded, those of 7.038531e-26 give another float.
            put('\n', values[entry], std::chars_format::general, std::numeric_limits<float>::max_digits10);
            if (end - next < longest_line) {
                flush();
            }
        }
    }
    flush();
}

}  // namespace spillway::sparse::files
