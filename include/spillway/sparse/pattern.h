#ifndef SPILLWAY_SPARSE_PATTERN_H
#define SPILLWAY_SPARSE_PATTERN_H

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace spillway::sparse {

/** Bad input: a malformed file, an index out of range, or an operand of the wrong shape. */
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/** The positions of a matrix's stored entries, row by row. */
class Pattern {
public:
    /** Row r holds the entries from `offsets[r]` up to `offsets[r + 1]`. Throws Error unless they are valid. */
    Pattern(int rows, int columns, std::vector<int32_t> offsets, std::vector<int32_t> indices);

    int rows() const {
        return row_count;
    }
    int columns() const {
        return column_count;
    }
    int nonzeros() const {
        return static_cast<int>(column_indices.size());
    }
    const std::vector<int32_t> &offsets() const {
        return row_offsets;
    }
    const std::vector<int32_t> &indices() const {
        return column_indices;
    }

private:
    int row_count;
    int column_count;
    std::vector<int32_t> row_offsets;
    std::vector<int32_t> column_indices;
};

}  // namespace spillway::sparse

#endif
