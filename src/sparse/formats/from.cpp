#include <spillway/sparse/formats.h>

#include <algorithm>

#include "sparse/formats/checks.h"
#include "sparse/formats/grouping.h"

namespace spillway::sparse {
namespace formats {
namespace {

/** Walks the entries, since there may be far more rows: wherever the columns fall, a row must start. */
bool columns_rise_in_each_row(const Groups &rows) {
    auto start = rows.offsets.begin();
    for (size_t entry = 1; entry < rows.indices.size(); entry++) {
        if (rows.indices[entry] <= rows.indices[entry - 1]) {
            const auto place = static_cast<int32_t>(entry);
            start = std::find_if(start, rows.offsets.end(), [&](int32_t offset) { return offset >= place; });
            if (*start != place) {
                return false;
            }
        }
    }
    return true;
}

/** Duplicates keep their order, which is the order of their sum. */
void sort_each_row(Groups &rows) {
    std::vector<std::pair<int32_t, float>> entries;
    for (size_t row = 0; row + 1 < rows.offsets.size(); row++) {
        int32_t *columns = rows.indices.data() + rows.offsets[row];
        float *values = rows.values.data() + rows.offsets[row];
        const auto length = static_cast<size_t>(rows.offsets[row + 1] - rows.offsets[row]);
        if (std::is_sorted(columns, columns + length)) {
            continue;
        }
        entries.resize(length);
        for (size_t i = 0; i < length; i++) {
            entries[i] = {columns[i], values[i]};
        }
        std::stable_sort(entries.begin(), entries.end(), [](auto a, auto b) { return a.first < b.first; });
        for (size_t i = 0; i < length; i++) {
            columns[i] = entries[i].first;
            values[i] = entries[i].second;
        }
    }
}

void sum_duplicates(Groups &rows) {
    size_t kept = 0;
    size_t entry = 0;
    for (size_t row = 0; row + 1 < rows.offsets.size(); row++) {
        for (const auto end = static_cast<size_t>(rows.offsets[row + 1]); entry < end; kept++) {
            const size_t first = entry;
            const int32_t column = rows.indices[first];
            double sum = rows.values[first];
            while (++entry < end && rows.indices[entry] == column) {
                sum += rows.values[entry];
            }
            if (overflows_float32(sum)) {
                throw Error("the duplicates in row " + std::to_string(row) + ", column " + std::to_string(column) +
                            " (counting from 0) have a sum too large for float32");
            }
            rows.indices[kept] = column;
            // A lone value keeps its bits, even those of a NaN.
            rows.values[kept] = entry == first + 1 ? rows.values[first] : static_cast<float>(sum);
        }
        rows.offsets[row + 1] = static_cast<int32_t>(kept);
    }
    rows.indices.resize(kept);
    rows.values.resize(kept);
}

Matrix matrix_of_sorted_rows(int rows, int columns, Groups groups) {
    return {Pattern(rows, columns, std::move(groups.offsets), std::move(groups.indices)), std::move(groups.values)};
}

Matrix matrix_of_rows(int rows, int columns, Groups groups) {
    if (!columns_rise_in_each_row(groups)) {
        sort_each_row(groups);
        sum_duplicates(groups);
    }
    return matrix_of_sorted_rows(rows, columns, std::move(groups));
}

/** The part of the block at `position` that is inside the matrix. */
int clipped_side(int position, int side, int extent) {
    return std::min(side, extent - position * side);
}

size_t entries_inside(const Bsr &bsr) {
    size_t entries = 0;
    for (size_t block_row = 0; block_row + 1 < bsr.offsets.size(); block_row++) {
        const int height = clipped_side(static_cast<int>(block_row), bsr.block.rows, bsr.rows);
        for (int32_t block = bsr.offsets[block_row]; block < bsr.offsets[block_row + 1]; block++) {
            const int width = clipped_side(bsr.indices[static_cast<size_t>(block)], bsr.block.columns, bsr.columns);
            entries = checked_entries(entries + static_cast<uint64_t>(height) * static_cast<uint64_t>(width));
        }
    }
    return entries;
}

Groups rows_of_blocks(const Bsr &bsr) {
    const auto height = static_cast<size_t>(bsr.block.rows);
    const auto width = static_cast<size_t>(bsr.block.columns);
    const size_t entries = entries_inside(bsr);
    Groups groups{std::vector<int32_t>(static_cast<size_t>(bsr.rows) + 1), std::vector<int32_t>(entries),
                  std::vector<float>(entries)};
    size_t entry = 0;
    for (size_t row = 0; row + 1 < groups.offsets.size(); row++) {
        const auto end = static_cast<size_t>(bsr.offsets[row / height + 1]);
        for (auto block = static_cast<size_t>(bsr.offsets[row / height]); block < end; block++) {
            size_t source = (block * height + row % height) * width;
            const int inside = clipped_side(bsr.indices[block], bsr.block.columns, bsr.columns);
            for (int i = 0; i < inside; i++, entry++) {
                groups.indices[entry] = bsr.indices[block] * bsr.block.columns + i;
                groups.values[entry] = bsr.values.empty() ? 1.0F : bsr.values[source++];
            }
        }
        groups.offsets[row + 1] = static_cast<int32_t>(entry);
    }
    return groups;
}

}  // namespace
}  // namespace formats

Matrix from_coo(const Coo &coo) {
    using namespace formats;
    check_shape(coo.rows, coo.columns);
    if (coo.row_indices.size() != coo.column_indices.size()) {
        throw Error("there are " + std::to_string(coo.row_indices.size()) + " row indices, but " +
                    std::to_string(coo.column_indices.size()) + " column indices");
    }
    check_indices(coo.row_indices, coo.rows, "row");
    check_indices(coo.column_indices, coo.columns, "column");
    check_value_count(coo.values.size(), coo.row_indices.size());
    return matrix_of_rows(coo.rows, coo.columns, group_by(coo.row_indices, coo.rows, coo.column_indices, coo.values));
}

Matrix from_csr(const Compressed &csr) {
    using namespace formats;
    check_shape(csr.rows, csr.columns);
    check_offsets(csr.offsets, csr.rows, "row", csr.indices.size());
    check_indices(csr.indices, csr.columns, "column");
    check_value_count(csr.values.size(), csr.indices.size());
    Groups groups{csr.offsets, csr.indices, csr.values};
    groups.values.resize(groups.indices.size(), 1.0F);
    return matrix_of_rows(csr.rows, csr.columns, std::move(groups));
}

Matrix from_csc(const Compressed &csc) {
    using namespace formats;
    check_shape(csc.rows, csc.columns);
    check_offsets(csc.offsets, csc.columns, "column", csc.indices.size());
    check_indices(csc.indices, csc.rows, "row");
    check_value_count(csc.values.size(), csc.indices.size());
    return matrix_of_rows(csc.rows, csc.columns, group_by(csc.indices, csc.rows, keys_of(csc.offsets), csc.values));
}

Matrix from_bsr(const Bsr &bsr) {
    using namespace formats;
    check_shape(bsr.rows, bsr.columns);
    check_block(bsr.block);
    check_offsets(bsr.offsets, blocks_along(bsr.rows, bsr.block.rows), "block row", bsr.indices.size());
    check_indices(bsr.indices, blocks_along(bsr.columns, bsr.block.columns), "block column");
    check_value_count(bsr.values.size(), bsr.indices.size(),
                      static_cast<uint64_t>(bsr.block.rows) * static_cast<uint64_t>(bsr.block.columns));
    return matrix_of_rows(bsr.rows, bsr.columns, rows_of_blocks(bsr));
}

Matrix from_dense(const Dense &dense) {
    using namespace formats;
    check_dense(dense);
    const auto zeros = static_cast<size_t>(std::count(dense.values.begin(), dense.values.end(), 0.0F));
    const size_t entries = checked_entries(dense.values.size() - zeros);
    Groups groups{std::vector<int32_t>(static_cast<size_t>(dense.rows) + 1), {}, {}};
    groups.indices.reserve(entries);
    groups.values.reserve(entries);
    const float *value = dense.values.data();
    for (size_t row = 0; row + 1 < groups.offsets.size(); row++) {
        for (int column = 0; column < dense.columns; column++, value++) {
            if (*value != 0) {
                groups.indices.push_back(column);
                groups.values.push_back(*value);
            }
        }
        groups.offsets[row + 1] = static_cast<int32_t>(groups.indices.size());
    }
    return matrix_of_sorted_rows(dense.rows, dense.columns, std::move(groups));
}

}  // namespace spillway::sparse
