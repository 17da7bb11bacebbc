#include "files/codecs.h"

#include <algorithm>

#include <spillway/sparse/formats.h>

#include "files/size_limits.h"
#include "files/text.h"

namespace spillway::sparse::files {
namespace {

std::vector<int32_t> read_index_line(TextReader &text, int64_t count, int64_t most, const char *one, const char *many) {
    std::vector<int32_t> numbers;
    int64_t found = 0;
    if (count > 0 && text.find_word()) {
        for (; text.has_word(); found++) {
            const auto number = static_cast<int32_t>(text.whole_number(one, 0, most));
            if (found < count) {
                numbers.push_back(number);
            }
        }
    }
    if (found != count) {
        text.fail("expected " + std::to_string(count) + " " + many + ", but found " + std::to_string(found));
    }
    return numbers;
}

}  // namespace

Matrix read_smtx(Input &input) {
    TextReader text(input, ",");
    text.find_word();
    Compressed csr;
    csr.rows = static_cast<int>(text.whole_number("the number of rows", 0, max_side));
    csr.columns = static_cast<int>(text.whole_number("the number of columns", 0, max_side));
    const int64_t nonzeros = text.whole_number("the number of nonzeros", 0, max_entries);
    text.end_line("the number of nonzeros");

    csr.offsets = read_index_line(text, csr.rows + 1, max_entries, "a row offset", "row offsets");
    if (csr.offsets.front() != 0 || csr.offsets.back() != nonzeros ||
        !std::is_sorted(csr.offsets.begin(), csr.offsets.end())) {
        text.fail("the row offsets must rise from 0 to the number of nonzeros, " + std::to_string(nonzeros));
    }
    csr.indices = read_index_line(text, nonzeros, csr.columns - 1, "a column index", "column indices");
    text.find_word();
    text.end_line("the column indices");
    return from_csr(csr);
}

}  // namespace spillway::sparse::files
