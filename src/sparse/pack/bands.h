#ifndef SPILLWAY_SPARSE_PACK_BANDS_H
#define SPILLWAY_SPARSE_PACK_BANDS_H

/** \file
 * The first half of packing W for a CPU's product: it cuts each band into pieces, sorts them, and groups them into the
 * runs that become segments (segments.h). It copies no columns or values, so the planner can use it by itself to count
 * the bytes that a packing would take.
 */

#include "sparse/pack/segments.h"
#include "sparse/pack/windows.h"

namespace spillway::sparse {

struct Piece {
    int32_t partition;
    int32_t length;
    int32_t first;  // tile
    int32_t row;    // of tiles, within the band
};

/** A run of a band's pieces, of which the first is the longest. */
struct Run {
    const Piece *pieces = nullptr;
    int count = 0;
    int32_t steps = 0;
};

template<typename Take>
int32_t walk_run_in_windows(const Tiles &tiles, const Run &run, const KernelShape &shape, Take take) {
    std::array<Remaining, most_window_ways> ways;
    std::transform(run.pieces, run.pieces + run.count, ways.begin(), [&](const Piece &piece) {
        const int32_t *first = tiles.first_columns.data() + piece.first;
        return Remaining{first, first + piece.length};
    });
    return walk_windows(ways, shape, take);
}

class Bands {
public:
    Bands(const Tiles &matrix, const Format &chosen);

    /** A band's runs in their segments, with empty ones between. */
    std::vector<Run> padded(const std::vector<Run> &band) const;

    Segments counts;
    std::vector<std::vector<Run>> runs;

private:
    /** Gives each slab the same number of segments, unless most of them would then be empty, as along a diagonal. The
     * window kernel always gets slabs, since it has no room for wider ones. */
    void divide_into_slabs();

    std::vector<Piece> cut(int band) const;

    /** Picks the piece with which a direct kernel stores each row: its piece of the last partition, or else an empty
     * one. */
    void choose_finals(std::vector<Piece> &cuts, int rows) const;

    /** Splits pieces that are far longer than the band's mean, which would leave the other ways of their segment
     * idle. */
    static void split_long_pieces(std::vector<Piece> &cuts, int64_t band_total);

    std::vector<Run> group(const std::vector<Piece> &sorted) const;

    int32_t partition_of(int32_t tile) const;

    int32_t end_of_partition(int32_t partition, int32_t tile, int32_t row_end) const;

    const Tiles &tiles;
    Format format;
    int band_tiles;
    int width;
    int finals;
    std::vector<int32_t> partitions;
    int32_t last_partition;
    std::vector<std::vector<Piece>> pieces;
};

}  // namespace spillway::sparse

#endif
