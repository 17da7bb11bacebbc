#include "sparse/pack/segments.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace spillway::sparse {
namespace {

struct Piece {
    int32_t partition;
    int32_t length;
    int32_t first;  // tile
    int32_t row;    // of tiles, within the band
};

/** In place of a partition, so that they sort last. */
constexpr int32_t final_piece = INT32_MAX;

/** A run of a band's pieces, of which the first is the longest. */
struct Run {
    const Piece *pieces;
    int count;
};

int32_t steps_of(const Run &run, const KernelShape &shape) {
    return static_cast<int32_t>(divide_up(run.pieces->length, shape.depth)) * shape.depth;
}

int early_runs(const std::vector<Run> &runs) {
    const auto is_early = [](const Run &run) { return run.pieces->partition != final_piece; };
    return static_cast<int>(std::partition_point(runs.begin(), runs.end(), is_early) - runs.begin());
}

class Bands {
public:
    Bands(const Tiles &matrix, const Format &chosen)
        : tiles(matrix), format(chosen), band_tiles(band_height(format.shape, tiles.rows) / tiles.tile.rows),
          partitions(partition_columns(tiles, format.partition_columns)),
          last_partition(partitions.empty() ? 0 : partitions.back()) {
        counts.rows = tiles.rows;
        counts.bands = static_cast<int>(divide_up(tiles.tile_rows(), band_tiles));
        counts.band_height = band_tiles * tiles.tile.rows;
        finals = format.shape.is_direct ? segment::finals(format.shape, counts.band_height) : 0;
        for (int band = 0; band < counts.bands; band++) {
            const std::vector<Run> &its_runs = runs.emplace_back(group(pieces.emplace_back(cut(band))));
            counts.per_band = std::max(counts.per_band, early_runs(its_runs) + finals);
            for (const Run &run : its_runs) {
                counts.steps += steps_of(run, format.shape);
            }
        }
        counts.steps = std::max<int64_t>(counts.steps, format.shape.depth);  // Halide takes no empty input
    }

    Segments counts;
    std::vector<std::vector<Run>> runs;
    int finals;

private:
    std::vector<Piece> cut(int band) const {
        std::vector<Piece> cuts;
        const int32_t *offsets = &tiles.offsets[static_cast<size_t>(band) * static_cast<size_t>(band_tiles)];
        const int rows = std::min(band_tiles, tiles.tile_rows() - band * band_tiles);
        for (int row = 0; row < (format.for_gpu ? band_tiles : rows); row++) {
            if (row >= rows || offsets[row] == offsets[row + 1]) {
                cuts.push_back({0, 0, 0, row});
                continue;
            }
            for (int32_t tile = offsets[row], end = tile; tile < offsets[row + 1]; tile = end) {
                const int32_t partition = partition_of(tile);
                while (end < offsets[row + 1] && partition_of(end) == partition) {
                    end++;
                }
                cuts.push_back({partition, end - tile, tile, row});
            }
        }
        if (format.shape.ways > 1) {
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

    /** A row's piece of the last partition, or else an empty one. */
    void choose_finals(std::vector<Piece> &cuts, int rows) const {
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

    /** A piece with none like it would leave the other ways idle. */
    static void split_long_pieces(std::vector<Piece> &cuts, int64_t band_total) {
        const int64_t longest = std::max<int64_t>(32, 2 * band_total / static_cast<int64_t>(cuts.size()));
        for (size_t i = 0, count = cuts.size(); i < count; i++) {
            for (int64_t parts = divide_up(cuts[i].length, longest); parts > 1; parts--) {
                const auto length = static_cast<int32_t>(cuts[i].length / parts);
                cuts[i].length -= length;
                cuts.push_back({cuts[i].partition, length, cuts[i].first + cuts[i].length, cuts[i].row});
            }
        }
    }

    std::vector<Run> group(const std::vector<Piece> &sorted) const {
        std::vector<Run> grouped;
        for (const Piece &piece : sorted) {
            if (grouped.empty() || grouped.back().count == format.shape.ways ||
                grouped.back().pieces->partition != piece.partition) {
                grouped.push_back({&piece, 0});
            }
            grouped.back().count++;
        }
        return grouped;
    }

    int32_t partition_of(int32_t tile) const {
        return partitions[static_cast<size_t>(tiles.first_columns[static_cast<size_t>(tile)])];
    }

    const Tiles &tiles;
    Format format;
    int band_tiles;
    std::vector<int32_t> partitions;
    int32_t last_partition;
    std::vector<std::vector<Piece>> pieces;
};

void copy_steps(const Tiles &tiles, const Run &run, int64_t ways, int64_t first_step, int64_t segment,
                Segments &packed) {
    const int64_t area = int64_t{tiles.tile.rows} * tiles.tile.columns;
    for (int way = 0; way < run.count; way++) {
        const Piece &piece = run.pieces[way];
        const int32_t *from_columns = tiles.first_columns.data() + piece.first;
        int32_t *columns = packed.columns.data() + first_step * ways + way;
        for (int64_t step = 0; step < piece.length; step++) {
            columns[step * ways] = from_columns[step];
        }
        if (!packed.spans.empty()) {
            packed.spans[static_cast<size_t>(segment * ways + way)] = {piece.first, piece.length};
            continue;
        }
        const int32_t *from_entries = tiles.entries.data() + piece.first * area;
        int32_t *entries = packed.entries.data() + first_step * area * ways + way;
        for (int64_t element = 0; element < piece.length * area; element++) {
            entries[element * ways] = from_entries[element];
        }
    }
}

void route_sums(const Run &run, const KernelShape &shape, std::vector<bool> &is_started, int32_t *fields) {
    for (int way = 0; way < shape.ways; way++) {
        fields[segment::destination(way)] = segment::spare_row(shape);
        fields[segment::source(way)] = segment::zero_row(shape);
        if (way < run.count) {
            const int32_t row = run.pieces[way].row * shape.tile.rows;
            fields[segment::destination(way)] = row;
            if (is_started[static_cast<size_t>(row)]) {
                fields[segment::source(way)] = row;
            }
            is_started[static_cast<size_t>(row)] = true;
        }
    }
}

}  // namespace

int band_height(const KernelShape &shape, int64_t rows) {
    if (!shape.is_direct) {
        return shape.band_rows;
    }
    // An even number of equal bands, so that even a small layer divides between threads.
    const int64_t tile_rows = std::max<int64_t>(divide_up(rows, shape.tile.rows), 1);
    const int64_t bands = 2 * divide_up(tile_rows, 2 * shape.band_rows / shape.tile.rows);
    return static_cast<int>(divide_up(tile_rows, bands)) * shape.tile.rows;
}

Segments count_segments(const Tiles &tiles, const Format &format) {
    return Bands(tiles, format).counts;
}

Segments pack_segments(const Pattern &pattern, const Format &format) {
    const Tiles tiles = cut_into_tiles(pattern, format.tiling);
    const KernelShape &shape = format.shape;
    const Bands bands(tiles, format);
    Segments packed = bands.counts;
    const int64_t field_count = segment::fields(shape);
    if (format.has_spans()) {
        packed.spans.resize(packed_size(int64_t{shape.ways} * packed.per_band * packed.bands));
    } else {
        packed.entries.resize(packed_size(packed.steps * values_per_step(shape)), -1);
    }
    packed.columns.resize(packed_size(packed.steps * shape.ways), tiles.columns);
    packed.fields.resize(packed_size(field_count * packed.per_band * packed.bands));

    int32_t step = 0;
    int32_t *band_fields = packed.fields.data();
    for (const std::vector<Run> &runs : bands.runs) {
        std::vector<bool> is_started(static_cast<size_t>(shape.band_rows));
        std::vector<Run> padded(static_cast<size_t>(packed.per_band), Run{nullptr, 0});
        const auto finals = runs.begin() + early_runs(runs);
        std::copy(runs.begin(), finals, padded.begin());
        std::copy(finals, runs.end(), padded.end() - bands.finals);
        for (int index = 0; index < packed.per_band; index++) {
            const Run &run = padded[static_cast<size_t>(index)];
            int32_t *fields = band_fields + index * field_count;
            if (run.count > 0) {
                fields[segment::first_step] = step / shape.depth;
                fields[segment::steps] = steps_of(run, shape) / shape.depth;
                copy_steps(tiles, run, shape.ways, step, (fields - packed.fields.data()) / field_count, packed);
                step += steps_of(run, shape);
            }
            if (!format.for_gpu) {
                route_sums(run, shape, is_started, fields);
            } else if (run.count > 0) {
                band_fields[run.pieces->row * field_count + segment::place] = index;
                fields[segment::tile_row] = run.pieces->row;
            }
        }
        band_fields += packed.per_band * field_count;
    }
    return packed;
}

std::vector<uint64_t> in_words(const std::vector<int32_t> &columns, const KernelShape &shape) {
    std::vector<uint64_t> words(columns.size() / static_cast<size_t>(shape.columns_per_word));
    auto column = columns.begin();
    for (uint64_t &word : words) {
        for (int part = 0; part < shape.columns_per_word; part++) {
            word |= static_cast<uint64_t>(*column++) << (part * shape.column_bits());
        }
    }
    return words;
}

int32_t column_in(const uint64_t *words, int64_t index, const KernelShape &shape) {
    const uint64_t word = words[index / shape.columns_per_word];
    const uint64_t mask = (uint64_t{1} << shape.column_bits()) - 1;
    return static_cast<int32_t>((word >> (index % shape.columns_per_word * shape.column_bits())) & mask);
}

}  // namespace spillway::sparse
