#include <spillway/sparse/pattern.h>

#include <algorithm>
#include <string>

namespace spillway::sparse {

struct Pattern::Contents {
    int rows;
    int columns;
    std::vector<int32_t> offsets;
    std::vector<int32_t> indices;
};

namespace {

/** With no branch in its loop, so that it is vectorized. */
bool is_valid_row(const int32_t *row, int count, int columns) {
    int falls = 0;
    for (int entry = 1; entry < count; entry++) {
        falls |= row[entry] <= row[entry - 1] ? 1 : 0;
    }
    return count == 0 || (falls == 0 && row[0] >= 0 && row[count - 1] < columns);
}

}  // namespace

Pattern::Pattern(int rows, int columns, std::vector<int32_t> offsets, std::vector<int32_t> indices) {
    using std::to_string;
    if (rows < 0 || columns < 0) {
        throw Error("a pattern can't be " + to_string(rows) + " by " + to_string(columns));
    }
    if (offsets.size() != static_cast<size_t>(rows) + 1) {
        throw Error(to_string(rows) + " rows need one more offset than that, not " + to_string(offsets.size()));
    }
    if (offsets.front() != 0 || !std::is_sorted(offsets.begin(), offsets.end()) ||
        static_cast<size_t>(offsets.back()) != indices.size()) {
        throw Error("the row offsets must rise from 0 to the number of entries, " + to_string(indices.size()));
    }
    for (size_t row = 0; row + 1 < offsets.size(); row++) {
        if (is_valid_row(indices.data() + offsets[row], offsets[row + 1] - offsets[row], columns)) {
            continue;
        }
        int32_t previous = -1;
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            const int32_t column = indices[static_cast<size_t>(entry)];
            if (column < 0 || column >= columns) {
                throw Error("column " + to_string(column) + " is outside a matrix of " + to_string(columns) +
                            " columns");
            }
            if (column <= previous) {
                throw Error("the columns of row " + to_string(row) + " don't rise; from_csr takes any order");
            }
            previous = column;
        }
    }
    contents = std::make_shared<Contents>(Contents{rows, columns, std::move(offsets), std::move(indices)});
}

int Pattern::rows() const {
    return contents->rows;
}

int Pattern::columns() const {
    return contents->columns;
}

int Pattern::nonzeros() const {
    return static_cast<int>(contents->indices.size());
}

const std::vector<int32_t> &Pattern::offsets() const {
    return contents->offsets;
}

const std::vector<int32_t> &Pattern::indices() const {
    return contents->indices;
}

bool Pattern::operator==(const Pattern &other) const {
    return contents == other.contents ||
           (columns() == other.columns() && offsets() == other.offsets() && indices() == other.indices());
}

bool Pattern::operator!=(const Pattern &other) const {
    return !(*this == other);
}

}  // namespace spillway::sparse
