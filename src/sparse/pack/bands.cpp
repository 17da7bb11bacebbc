#include "sparse/pack/bands.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sparse/windows/layout.h"

namespace spillway::sparse {
namespace {

/** In place of a partition, so that they sort last. */
constexpr int32_t final_piece = INT32_MAX;

/** Equal, in whole cache lines, and as many as partitions would be. */
int slab_width(const Tiles &tiles, const Format &format) {
    const int columns = std::max(tiles.columns, 1);
    if (!format.shape.has_slabs || tiles.columns == 0) {
        return columns;
    }
    const int64_t slabs = format.shape.window > 0 ? divide_up(columns, windows::most_slab_columns)
                                                  : partition_columns(tiles, format.partition_columns).back() + 1;
    return static_cast<int>(std::min<int64_t>(divide_up(columns, slabs * line_floats) * line_floats, columns));
}

int early_runs(const std::vector<Run> &runs) {
    const auto is_early = [](const Run &run) { return run.pieces->partition != final_piece; };
    return static_cast<int>(std::partition_point(runs.begin(), runs.end(), is_early) - runs.begin());
}

}  // namespace

int band_height(const KernelShape &shape, int64_t rows) {
    if (!shape.is_direct && shape.window == 0) {
        return shape.band_rows;
    }
    // An even number of equal bands, so that even a small layer divides between threads.
    const int64_t tile_rows = std::max<int64_t>(divide_up(rows, shape.tile.rows), 1);
    const int64_t bands = 2 * divide_up(tile_rows, 2 * shape.band_rows / shape.tile.rows);
    const int unit = shape.window > 0 ? shape.ways : 1;
    return static_cast<int>(divide_up(tile_rows, bands * unit)) * unit * shape.tile.rows;
}

Bands::Bands(const Tiles &matrix, const Format &chosen)
    : tiles(matrix), format(chosen), band_tiles(band_height(format.shape, tiles.rows) / tiles.tile.rows),
      width(slab_width(tiles, format)),
      partitions(format.shape.has_slabs ? std::vector<int32_t>() : partition_columns(tiles, format.partition_columns)),
      last_partition(partitions.empty() ? 0 : partitions.back()) {
    counts.rows = tiles.rows;
    counts.bands = static_cast<int>(divide_up(tiles.tile_rows(), band_tiles));
    counts.band_height = band_tiles * tiles.tile.rows;
    counts.slab_columns = std::max(tiles.columns, 1);
    finals = format.shape.is_direct ? segment::finals(format.shape, counts.band_height) : 0;
    for (int band = 0; band < counts.bands; band++) {
        const std::vector<Run> &its_runs = runs.emplace_back(group(pieces.emplace_back(cut(band))));
        counts.per_band = std::max(counts.per_band, early_runs(its_runs) + finals);
        for (const Run &run : its_runs) {
            counts.steps += run.steps;
        }
    }
    counts.steps = std::max<int64_t>(counts.steps, format.shape.depth);  // Halide takes no empty input
    if (format.shape.has_slabs) {
        divide_into_slabs();
    }
}

std::vector<Run> Bands::padded(const std::vector<Run> &band) const {
    std::vector<Run> placed(static_cast<size_t>(counts.per_band));
    const auto early_end = band.begin() + early_runs(band);
    auto next = placed.begin();
    for (auto run = band.begin(); run != early_end; ++run) {
        if (counts.slabs > 1) {
            next = std::max(next, placed.begin() + int64_t{run->pieces->partition} * (counts.per_band / counts.slabs));
        }
        *next++ = *run;
    }
    std::copy(early_end, band.end(), placed.end() - finals);
    return placed;
}

void Bands::divide_into_slabs() {
    const int64_t slabs = divide_up(counts.slab_columns, width);
    int64_t per_slab = format.shape.window > 0 ? band_tiles / format.shape.ways : 0;
    for (const std::vector<Run> &band : runs) {
        for (auto first = band.begin(), run = first; run != band.end(); ++run) {
            first = run->pieces->partition == first->pieces->partition ? first : run;
            per_slab = std::max(per_slab, run - first + 1);
        }
    }
    if (format.shape.window > 0 || slabs * per_slab <= 2 * int64_t{counts.per_band}) {
        counts.slabs = static_cast<int>(slabs);
        counts.slab_columns = width;
        counts.per_band = static_cast<int>(packed_size(slabs * per_slab));
    }
}

std::vector<Piece> Bands::cut(int band) const {
    std::vector<Piece> cuts;
    const int32_t *offsets = &tiles.offsets[static_cast<size_t>(band) * static_cast<size_t>(band_tiles)];
    const int rows = std::min(band_tiles, tiles.tile_rows() - band * band_tiles);
    for (int row = 0; row < rows; row++) {
        if (offsets[row] == offsets[row + 1]) {
            cuts.push_back({0, 0, 0, row});
            continue;
        }
        for (int32_t tile = offsets[row], end = tile; tile < offsets[row + 1]; tile = end) {
            const int32_t partition = partition_of(tile);
            end = end_of_partition(partition, tile, offsets[row + 1]);
            cuts.push_back({partition, end - tile, tile, row});
        }
    }
    if (format.shape.ways > 1 && format.shape.window == 0) {
        split_long_pieces(cuts, offsets[rows] - offsets[0]);
    }
    if (format.shape.is_direct) {
        choose_finals(cuts, rows);
    }
    std::sort(cuts.begin(), cuts.end(), [](const Piece &a, const Piece &b) {
        return std::tie(a.partition, b.length, a.first, a.row) < std::tie(b.partition, a.length, b.first, b.row);
    });
    return cuts;
}

void Bands::choose_finals(std::vector<Piece> &cuts, int rows) const {
    std::vector<char> is_ended(static_cast<size_t>(rows));
    for (Piece &piece : cuts) {
        if ((piece.length == 0 || piece.partition == last_partition) &&
            std::exchange(is_ended[static_cast<size_t>(piece.row)], 1) == 0) {
            piece.partition = final_piece;
        }
    }
    for (int row = 0; row < rows; row++) {
        if (is_ended[static_cast<size_t>(row)] == 0) {
            cuts.push_back({final_piece, 0, 0, row});
        }
    }
}

void Bands::split_long_pieces(std::vector<Piece> &cuts, int64_t band_total) {
    const int64_t longest = std::max<int64_t>(32, 2 * band_total / static_cast<int64_t>(cuts.size()));
    for (size_t i = 0, count = cuts.size(); i < count; i++) {
        for (int64_t parts = divide_up(cuts[i].length, longest); parts > 1; parts--) {
            const auto length = static_cast<int32_t>(cuts[i].length / parts);
            cuts[i].length -= length;
            cuts.push_back({cuts[i].partition, length, cuts[i].first + cuts[i].length, cuts[i].row});
        }
    }
}

std::vector<Run> Bands::group(const std::vector<Piece> &sorted) const {
    std::vector<Run> grouped;
    for (const Piece &piece : sorted) {
        if (grouped.empty() || grouped.back().count == format.shape.ways ||
            grouped.back().pieces->partition != piece.partition) {
            grouped.push_back({&piece});
        }
        grouped.back().count++;
    }
    const KernelShape &shape = format.shape;
    for (Run &run : grouped) {
        const int32_t steps =
            shape.window > 0 ? walk_run_in_windows(tiles, run, shape, [](auto...) {}) : run.pieces->length;
        run.steps = static_cast<int32_t>(divide_up(steps, shape.depth)) * shape.depth;
    }
    return grouped;
}

int32_t Bands::partition_of(int32_t tile) const {
    const int32_t column = tiles.first_columns[static_cast<size_t>(tile)];
    return format.shape.has_slabs ? column / width : partitions[static_cast<size_t>(column)];
}

int32_t Bands::end_of_partition(int32_t partition, int32_t tile, int32_t row_end) const {
    const int64_t slab_end = (int64_t{partition} + 1) * width;
    const auto is_inside = [&](int32_t column) {
        return format.shape.has_slabs ? column < slab_end : partitions[static_cast<size_t>(column)] == partition;
    };
    const int32_t *columns = tiles.first_columns.data();
    return static_cast<int32_t>(std::find_if_not(columns + tile, columns + row_end, is_inside) - columns);
}

}  // namespace spillway::sparse
