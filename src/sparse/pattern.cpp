#include <spillway/sparse/pattern.h>

#include <algorithm>
#include <string>

namespace spillway::sparse {

Pattern::Pattern(int rows, int columns, std::vector<int32_t> offsets, std::vector<int32_t> indices)
    : row_count(rows), column_count(columns), row_offsets(std::move(offsets)), column_indices(std::move(indices)) {
    using std::to_string;
    if (rows < 0 || columns < 0) {
        throw Error("a pattern can't be " + to_string(rows) + " by " + to_string(columns));
    }
    if (row_offsets.size() != static_cast<size_t>(rows) + 1) {
        throw Error(to_string(rows) + " rows need one more offset than that, not " + to_string(row_offsets.size()));
    }
    if (row_offsets.front() != 0 || !std::is_sorted(row_offsets.begin(), row_offsets.end()) ||
        static_cast<size_t>(row_offsets.back()) != column_indices.size()) {
        throw Error("the row offsets must rise from 0 to the number of entries, " + to_string(column_indices.size()));
    }
    for (const int32_t column : column_indices) {
        if (column < 0 || column >= columns) {
            throw Error("column " + to_string(column) + " is outside a matrix of " + to_string(columns) + " columns");
        }
    }
}

}  // namespace spillway::sparse
