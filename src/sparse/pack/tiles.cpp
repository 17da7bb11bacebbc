#include "sparse/pack/tiles.h"

#include <algorithm>
#include <numeric>

namespace spillway::sparse {
namespace {

Tiles elements_of(const Pattern &pattern, const Tiling &tiling) {
    Tiles tiles{
        pattern.rows(), pattern.columns() * tiling.groups, {}, {}, diagonal_columns(pattern, tiling.groups), {}};
    tiles.entries.resize(pattern.indices().size());
    std::iota(tiles.entries.begin(), tiles.entries.end(), 0);
    const Compaction *kept = tiling.compaction;
    if (kept == nullptr || kept->rows.empty()) {
        tiles.offsets = pattern.offsets();
    } else {
        tiles.rows = static_cast<int>(kept->rows.size());
        for (const int32_t row : kept->rows) {
            tiles.offsets.push_back(pattern.offsets()[static_cast<size_t>(row)]);
        }
        tiles.offsets.push_back(pattern.nonzeros());
    }
    if (kept != nullptr && !kept->columns.empty()) {
        tiles.columns = static_cast<int>(kept->columns.size());
        for (int32_t &column : tiles.first_columns) {
            column = static_cast<int32_t>(std::lower_bound(kept->columns.begin(), kept->columns.end(), column) -
                                          kept->columns.begin());
        }
    }
    return tiles;
}

Tiles transpose(const Tiles &from) {
    Tiles to{from.columns, from.rows, {}, std::vector<int32_t>(static_cast<size_t>(from.columns) + 1), {}, {}};
    to.first_columns.resize(from.entries.size());
    to.entries.resize(from.entries.size());
    for (const int32_t column : from.first_columns) {
        to.offsets[static_cast<size_t>(column) + 1]++;
    }
    std::partial_sum(to.offsets.begin(), to.offsets.end(), to.offsets.begin());
    std::vector<int32_t> ends = to.offsets;
    size_t entry = 0;
    for (size_t row = 0; row + 1 < from.offsets.size(); row++) {
        for (; entry < static_cast<size_t>(from.offsets[row + 1]); entry++) {
            const auto place = static_cast<size_t>(ends[static_cast<size_t>(from.first_columns[entry])]++);
            to.first_columns[place] = static_cast<int32_t>(row);
            to.entries[place] = from.entries[entry];
        }
    }
    return to;
}

/** The columns of tiles that are kept in the rows from `first` up to `end`, in order. */
std::vector<int32_t> kept_tiles(const Tiles &elements, const Tiling &tiling, int first, int end) {
    std::vector<int32_t> kept;
    if (tiling.dense) {
        const int group_columns = elements.columns / tiling.groups;
        kept.resize(static_cast<size_t>(divide_up(group_columns, tiling.tile.columns)));
        std::iota(kept.begin(), kept.end(), first / (elements.rows / tiling.groups) * static_cast<int>(kept.size()));
        return kept;
    }
    const int32_t *offsets = elements.offsets.data();
    for (int row = first; row < end; row++) {
        const auto earlier = static_cast<ptrdiff_t>(kept.size());
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            kept.push_back(elements.first_columns[static_cast<size_t>(entry)] / tiling.tile.columns);
        }
        std::inplace_merge(kept.begin(), kept.begin() + earlier, kept.end());
        kept.erase(std::unique(kept.begin(), kept.end()), kept.end());
    }
    return kept;
}

Tiles outline(const Tiles &elements, const Tiling &tiling) {
    Tiles tiles{elements.rows, elements.columns, tiling.tile, {0}, {}, {}};
    for (int first = 0, end = 0; first < elements.rows; first = end) {
        end = first + std::min(tiling.tile.rows, elements.rows - first);
        for (const int32_t column : kept_tiles(elements, tiling, first, end)) {
            tiles.first_columns.push_back(column * tiling.tile.columns);
        }
        tiles.offsets.push_back(static_cast<int32_t>(packed_size(static_cast<int64_t>(tiles.first_columns.size()))));
    }
    return tiles;
}

void place_entries(const Tiles &elements, Tiles &tiles) {
    const Block tile = tiles.tile;
    const int64_t area = int64_t{tile.rows} * tile.columns;
    tiles.entries.resize(packed_size(static_cast<int64_t>(tiles.first_columns.size()) * area), -1);
    const int32_t *offsets = elements.offsets.data();
    const int32_t *first_columns = tiles.first_columns.data();
    for (int row = 0; row < elements.rows; row++) {
        int64_t holder = tiles.offsets[static_cast<size_t>(row / tile.rows)];
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            const int32_t column = elements.first_columns[static_cast<size_t>(entry)];
            while (column - first_columns[holder] >= tile.columns) {
                holder++;
            }
            const int64_t within = int64_t{column - first_columns[holder]} * tile.rows + row % tile.rows;
            tiles.entries[static_cast<size_t>(holder * area + within)] = elements.entries[static_cast<size_t>(entry)];
        }
    }
}

Tiles cut(const Pattern &pattern, const Tiling &tiling, bool with_entries) {
    Tiles elements = elements_of(pattern, tiling);
    if (tiling.transposed) {
        elements = transpose(elements);
    }
    if (tiling.is_elementwise()) {
        return elements;
    }
    Tiles tiles = outline(elements, tiling);
    if (with_entries) {
        place_entries(elements, tiles);
    }
    return tiles;
}

}  // namespace

Tiles cut_into_tiles(const Pattern &pattern, const Tiling &tiling) {
    return cut(pattern, tiling, true);
}

Tiles outline_tiles(const Pattern &pattern, const Tiling &tiling) {
    return cut(pattern, tiling, false);
}

Census dense_census(int rows, int columns, const Tiling &tiling) {
    Census census{rows, int64_t{columns} * tiling.groups, 0, 0, 0, tiling.groups};
    if (tiling.transposed) {
        std::swap(census.rows, census.columns);
    }
    census.used_tile_rows = divide_up(census.rows, tiling.tile.rows);
    census.used_columns = census.columns;
    census.longest_row = divide_up(census.columns / tiling.groups, tiling.tile.columns);
    census.tiles = census.used_tile_rows * census.longest_row;
    return census;
}

Census take_census(const Pattern &pattern, const Tiling &tiling) {
    // Counting the transpose's tiles takes no transposition.
    const Block tile = tiling.transposed ? Block{tiling.tile.columns, tiling.tile.rows} : tiling.tile;
    const Tiles tiles = outline_tiles(pattern, {tiling.groups, false, tile, false, tiling.compaction});
    Census census{tiles.rows, tiles.columns, 0, 0, 0, tiling.groups};
    std::vector<char> is_used(static_cast<size_t>(tiles.columns));
    for (const int32_t column : tiles.first_columns) {
        is_used[static_cast<size_t>(column)] = 1;
    }
    int64_t across = std::count(is_used.begin(), is_used.end(), 1);
    int64_t down = 0;
    for (size_t row = 0; row + 1 < tiles.offsets.size(); row++) {
        down += tiles.offsets[row] < tiles.offsets[row + 1] ? 1 : 0;
        census.longest_row = std::max<int64_t>(census.longest_row, tiles.offsets[row + 1] - tiles.offsets[row]);
    }
    if (tiling.transposed) {
        std::vector<int32_t> lengths(static_cast<size_t>(tiles.columns));
        census.longest_row = 0;
        for (const int32_t column : tiles.first_columns) {
            census.longest_row = std::max<int64_t>(census.longest_row, ++lengths[static_cast<size_t>(column)]);
        }
        std::swap(across, down);
        std::swap(census.rows, census.columns);
    }
    census.tiles = static_cast<int64_t>(tiles.first_columns.size());
    census.used_tile_rows = down;
    census.used_columns = across * tiling.tile.columns;
    return census;
}

std::vector<int32_t> partition_columns(const Tiles &tiles, int width) {
    std::vector<int32_t> partitions(static_cast<size_t>(tiles.columns));
    for (const int32_t column : tiles.first_columns) {
        partitions[static_cast<size_t>(column)] = 1;
    }
    const int64_t used = std::max<int64_t>(std::count(partitions.begin(), partitions.end(), 1), 1);
    const int64_t count = divide_up(used, std::max(width / tiles.tile.columns, 1));
    int64_t before = 0;
    for (int32_t &partition : partitions) {
        const int32_t is_used = partition;
        partition = static_cast<int32_t>(std::min(before, used - 1) * count / used);
        before += is_used;
    }
    return partitions;
}

size_t packed_size(int64_t count) {
    if (count > INT32_MAX) {
        throw Error("this plan would pack W into more than 2147483647 values");
    }
    return static_cast<size_t>(count);
}

}  // namespace spillway::sparse
