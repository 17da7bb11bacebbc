#include "sparse/formats/checks.h"

#include <algorithm>

namespace spillway::sparse::formats {

using std::to_string;

void check_shape(int rows, int columns) {
    if (rows < 0 || columns < 0) {
        throw Error("a matrix can't be " + to_string(rows) + " by " + to_string(columns));
    }
}

void check_block(Block block) {
    if (block.rows < 1 || block.columns < 1) {
        throw Error("a block can't be " + to_string(block.rows) + " by " + to_string(block.columns));
    }
}

void check_dense(const Dense &dense) {
    check_shape(dense.rows, dense.columns);
    if (dense.values.size() != static_cast<uint64_t>(dense.rows) * static_cast<uint64_t>(dense.columns)) {
        throw Error("an array of " + to_string(dense.rows) + " by " + to_string(dense.columns) + " can't have " +
                    to_string(dense.values.size()) + " values");
    }
}

size_t checked_entries(uint64_t count, uint64_t entries_each) {
    if (count > 0 && entries_each > INT32_MAX / count) {
        throw Error("the result would have more than 2147483647 entries");
    }
    return count * entries_each;
}

void refuse_index(int32_t index, int extent, const std::string &axis, size_t entry) {
    throw Error(axis + " " + to_string(index) + " is outside a matrix of " + to_string(extent) + " " + axis +
                "s (entry " + to_string(entry) + ")");
}

void check_indices(const std::vector<int32_t> &indices, int extent, const std::string &axis) {
    checked_entries(indices.size());
    const auto stray =
        std::find_if(indices.begin(), indices.end(), [&](int32_t index) { return index < 0 || index >= extent; });
    if (stray != indices.end()) {
        refuse_index(*stray, extent, axis, static_cast<size_t>(stray - indices.begin()));
    }
}

void check_offsets(const std::vector<int32_t> &offsets, int extent, const std::string &axis, size_t entries) {
    if (offsets.size() != static_cast<size_t>(extent) + 1) {
        throw Error("expected " + to_string(int64_t{extent} + 1) + " " + axis + " offsets, but found " +
                    to_string(offsets.size()));
    }
    if (offsets.front() != 0 || !std::is_sorted(offsets.begin(), offsets.end()) ||
        static_cast<size_t>(offsets.back()) != entries) {
        throw Error("the " + axis + " offsets must rise from 0 to the number of indices, " + to_string(entries));
    }
}

void check_value_count(size_t values, size_t indices, uint64_t values_each) {
    if (values != 0 && (values % values_each != 0 || values / values_each != indices)) {
        throw Error(to_string(indices) + " indices need " +
                    (values_each == 1 ? "a value" : to_string(values_each) + " values") + " each, but there are " +
                    to_string(values) + " values");
    }
}

}  // namespace spillway::sparse::formats
