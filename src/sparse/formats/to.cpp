#include <spillway/sparse/formats.h>

#include <algorithm>

#include "sparse/formats/checks.h"
#include "sparse/formats/grouping.h"

namespace spillway::sparse {
namespace formats {
namespace {

/** The blocks that hold an entry, with no values yet. */
Bsr occupied_blocks(const Pattern &pattern, Block block) {
    Bsr bsr{pattern.rows(), pattern.columns(), block, {0}, {}, {}};
    const int32_t *offsets = pattern.offsets().data();
    std::vector<int32_t> found;
    for (int64_t top = 0; top < bsr.rows; top += block.rows) {
        const int64_t bottom = std::min<int64_t>(top + block.rows, bsr.rows);
        found.assign(pattern.indices().begin() + offsets[top], pattern.indices().begin() + offsets[bottom]);
        for (int32_t &column : found) {
            column /= block.columns;
        }
        std::sort(found.begin(), found.end());
        bsr.indices.insert(bsr.indices.end(), found.begin(), std::unique(found.begin(), found.end()));
        bsr.offsets.push_back(static_cast<int32_t>(bsr.indices.size()));
    }
    return bsr;
}

}  // namespace
}  // namespace formats

Coo to_coo(const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    return {pattern.rows(), pattern.columns(), formats::keys_of(pattern.offsets()), pattern.indices(), matrix.values()};
}

Compressed to_csr(const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    return {pattern.rows(), pattern.columns(), pattern.offsets(), pattern.indices(), matrix.values()};
}

Compressed to_csc(const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    formats::Groups columns =
        formats::group_by(pattern.indices(), pattern.columns(), formats::keys_of(pattern.offsets()), matrix.values());
    return {pattern.rows(), pattern.columns(), std::move(columns.offsets), std::move(columns.indices),
            std::move(columns.values)};
}

Bsr to_bsr(const Matrix &matrix, Block block) {
    formats::check_block(block);
    const Pattern &pattern = matrix.pattern();
    const auto height = static_cast<size_t>(block.rows);
    const auto width = static_cast<size_t>(block.columns);
    Bsr bsr = formats::occupied_blocks(pattern, block);
    bsr.values.resize(formats::checked_entries(bsr.indices.size(), height * width));

    const std::vector<int32_t> &offsets = pattern.offsets();
    const std::vector<float> &values = matrix.values();
    for (size_t row = 0, entry = 0; row + 1 < offsets.size(); row++) {
        const int32_t *blocks = bsr.indices.data();
        const int32_t *found = blocks + bsr.offsets[row / height];
        for (; entry < static_cast<size_t>(offsets[row + 1]); entry++) {
            const int32_t column = pattern.indices()[entry];
            found = std::lower_bound(found, blocks + bsr.offsets[row / height + 1], column / block.columns);
            const size_t line = static_cast<size_t>(found - blocks) * height + row % height;
            bsr.values[line * width + static_cast<size_t>(column % block.columns)] = values[entry];
        }
    }
    return bsr;
}

Dense to_dense(const Matrix &matrix) {
    const Pattern &pattern = matrix.pattern();
    const auto rows = static_cast<size_t>(pattern.rows());
    const auto columns = static_cast<size_t>(pattern.columns());
    Dense dense{pattern.rows(), pattern.columns(), std::vector<float>(formats::checked_entries(rows, columns))};
    const std::vector<int32_t> &indices = pattern.indices();
    const std::vector<float> &values = matrix.values();
    for (size_t row = 0, entry = 0; row < rows; row++) {
        for (const auto end = static_cast<size_t>(pattern.offsets()[row + 1]); entry < end; entry++) {
            dense.values[row * columns + static_cast<size_t>(indices[entry])] = values[entry];
        }
    }
    return dense;
}

}  // namespace spillway::sparse
