#include "sparse/run/regrowth.h"

#include <cmath>
#include <numeric>
#include <string>

#include "sparse/data/contents.h"
#include "sparse/run/passes.h"

namespace spillway::sparse {
namespace {

Pattern full_pattern(int rows, int columns) {
    std::vector<int32_t> offsets = {0};
    std::vector<int32_t> indices(static_cast<size_t>(rows) * static_cast<size_t>(columns));
    for (int row = 0; row < rows; row++) {
        const auto first = indices.begin() + offsets.back();
        std::iota(first, first + columns, 0);
        offsets.push_back(offsets.back() + columns);
    }
    return {rows, columns, std::move(offsets), std::move(indices)};
}

/** The side of a tile: large enough to repay packing its panels, and within the budget. */
int tile_side(int64_t budget) {
    constexpr int64_t bytes_per_value = 64;  // of the pattern, its packing, the sums and two copies of the result
    int side = 256;
    while (budget > 0 && side > 8 && bytes_per_value * side * side > budget) {
        side /= 2;
    }
    return side;
}

/** A GPU would copy a view in again for every tile. */
Tensor resident(const Tensor &tensor) {
    const Storage &storage = storage_of(tensor);
    return storage.owner == Storage::Owner::CallerOnHost
               ? Internals::make_tensor(tensor.type(), storage.shape(), Storage::Owner::Library, false)
               : tensor;
}

}  // namespace

void visit_dense_gradient(LayerCall &call, const Tensor &x, const Tensor &dy, const LayerOptions &options,
                          const TileVisitor &visit) {
    const int rows = dy.features() / options.groups;
    const int columns = x.features() / options.groups;
    const int side = tile_side(options.memory_budget);
    const Pattern whole_tile = full_pattern(std::min(rows, side), std::min(columns, side));
    LayerOptions tile_options = options;
    tile_options.groups = 1;
    tile_options.allow_dense = true;
    const Passes passes(whole_tile, tile_options, call.back_end);
    Matrix sums(whole_tile);
    const Tensor inputs = resident(x);
    const Tensor gradients = resident(dy);

    Dense tile;
    for (int group = 0; group < options.groups; group++) {
        for (int row = 0; row < rows; row += side) {
            for (int column = 0; column < columns; column += side) {
                passes.grad_w(call, Schedule::Automatic, inputs, gradients,
                              {group * rows + row, group * columns + column}, sums, Write::Replace);
                tile.rows = std::min(side, rows - row);
                tile.columns = std::min(side, columns - column);
                tile.values.clear();
                for (int64_t r = 0; r < tile.rows; r++) {
                    const auto first = sums.values().begin() + r * whole_tile.columns();
                    tile.values.insert(tile.values.end(), first, first + tile.columns);
                }
                visit(group * rows + row, column, tile);
            }
        }
    }
}

LargestEntries::LargestEntries(const Pattern &excluded, int count)
    : pattern(excluded), wanted(static_cast<size_t>(count)) {
    if (count < 0) {
        throw Error("the number of entries can't be " + std::to_string(count));
    }
}

bool LargestEntries::comes_before(const Entry &a, const Entry &b) {
    return std::tie(b.magnitude, a.row, a.column) < std::tie(a.magnitude, b.row, b.column);
}

void LargestEntries::consider(int first_row, int first_column, const Dense &tile) {
    const int32_t *offsets = pattern.offsets().data();
    const int32_t *indices = pattern.indices().data();
    const float *value = tile.values.data();
    for (int row = first_row; row < first_row + tile.rows && wanted > 0; row++) {
        for (int column = first_column; column < first_column + tile.columns; column++, value++) {
            const Entry entry{std::isnan(*value) ? -1 : std::abs(*value), row, column, *value};
            if ((heap.size() == wanted && !comes_before(entry, heap.front())) ||
                std::binary_search(indices + offsets[row], indices + offsets[row + 1], column)) {
                continue;
            }
            if (heap.size() == wanted) {
                std::pop_heap(heap.begin(), heap.end(), comes_before);
                heap.pop_back();
            }
            heap.push_back(entry);
            std::push_heap(heap.begin(), heap.end(), comes_before);
        }
    }
}

Coo LargestEntries::sorted() {
    std::sort(heap.begin(), heap.end(), comes_before);
    Coo coo{pattern.rows(), pattern.columns(), {}, {}, {}};
    for (const Entry &entry : heap) {
        coo.row_indices.push_back(entry.row);
        coo.column_indices.push_back(entry.column);
        coo.values.push_back(entry.value);
    }
    return coo;
}

}  // namespace spillway::sparse
