#ifndef SPILLWAY_SPARSE_PACK_TILES_H
#define SPILLWAY_SPARSE_PACK_TILES_H

/** \file
 * The first stage of every packing: W as CSR over tiles, transposed if the pass needs that. The groups of a grouped
 * layer are laid along the diagonal of one matrix, so that no packer or kernel needs to know of them. A Census
 * summarizes the result for the cost model.
 */

#include <tuple>

#include "sparse/pack/compaction.h"
#include "sparse/pack/shape.h"

namespace spillway::sparse {

struct Tiling {
    int groups = 1;
    bool transposed = false;
    /** The shape of a tile, after any transposition. With groups, it must divide each group's shape. */
    Block tile;
    /** Whether every tile of every group is kept, and not only those with an entry. */
    bool dense = false;
    /** If it is set, only its rows and columns are numbered. A dense tiling has none. */
    const Compaction *compaction = nullptr;

    auto key() const {
        return std::tuple(transposed, tile.rows, tile.columns, dense, compaction != nullptr);
    }

    bool is_elementwise() const {
        return !dense && tile.rows == 1 && tile.columns == 1;
    }
};

/** CSR over tiles. */
struct Tiles {
    int rows = 0;
    int columns = 0;
    Block tile;
    std::vector<int32_t> offsets;
    std::vector<int32_t> first_columns;
    /** (row of the tile, column of the tile, tile): the pattern's entry there, or -1. */
    std::vector<int32_t> entries;

    int tile_rows() const {
        return static_cast<int>(offsets.size()) - 1;
    }
};

Tiles cut_into_tiles(const Pattern &pattern, const Tiling &tiling);

/** The same with no `entries`, which are most of a dense tiling. */
Tiles outline_tiles(const Pattern &pattern, const Tiling &tiling);

/** Counts of a tiling, for the planner. */
struct Census {
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t tiles = 0;
    int64_t used_tile_rows = 0;
    int64_t used_columns = 0;
    int groups = 1;
    int64_t longest_row = 0;  // in tiles
};

/** Counts a sparse tiling from its pattern, or a dense one from W's shape alone. */
// @{
Census take_census(const Pattern &pattern, const Tiling &tiling);
Census dense_census(int rows, int columns, const Tiling &tiling);
// @}

/** Each column's partition: as few as hold at most `width` columns in use each, and of equal size. */
std::vector<int32_t> partition_columns(const Tiles &tiles, int width);

/** Throws unless a packed array of this many elements can be indexed. */
size_t packed_size(int64_t count);

}  // namespace spillway::sparse

#endif
