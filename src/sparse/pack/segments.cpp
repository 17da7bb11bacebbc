#include "sparse/pack/segments.h"

#include <algorithm>

#include "sparse/pack/bands.h"
#include "sparse/pack/shares.h"

namespace spillway::sparse {
namespace {

void copy_windows(const Tiles &tiles, const Run &run, const KernelShape &shape, int64_t first_step,
                  int32_t first_column, Segments &packed) {
    walk_run_in_windows(tiles, run, shape, [&](int32_t step, int way, const int32_t *column) {
        const auto position = static_cast<size_t>((first_step + step) * shape.ways + way);
        packed.columns[position] = *column - first_column;
        packed.entries[position] = tiles.entries[static_cast<size_t>(column - tiles.first_columns.data())];
    });
}

void copy_steps(const Tiles &tiles, const Run &run, int64_t ways, int64_t first_step, int32_t first_column,
                int64_t segment, Segments &packed) {
    const int64_t area = int64_t{tiles.tile.rows} * tiles.tile.columns;
    std::fill_n(packed.columns.begin() + first_step * ways, run.steps * ways,
                std::min(packed.slab_columns, tiles.columns - first_column));
    for (int way = 0; way < run.count; way++) {
        const Piece &piece = run.pieces[way];
        const int32_t *from_columns = tiles.first_columns.data() + piece.first;
        int32_t *columns = packed.columns.data() + first_step * ways + way;
        for (int64_t step = 0; step < piece.length; step++) {
            columns[step * ways] = from_columns[step] - first_column;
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

/** The window kernel keeps a slab's sums in the order of its segments, and each row then fetches its own. */
void place_sums(const Run &run, const KernelShape &shape, int in_slab, int per_slab, int32_t *slab_fields) {
    const auto source_of = [&](int row) -> int32_t & {
        return slab_fields[row / shape.ways * segment::fields(shape) + segment::source(row % shape.ways)];
    };
    for (int row = 0; in_slab == 0 && row < per_slab * shape.ways; row++) {
        source_of(row) = segment::zero_row(shape);
    }
    for (int way = 0; way < run.count && run.pieces[way].length > 0; way++) {
        source_of(run.pieces[way].row) = in_slab * shape.ways + way;
    }
}

}  // namespace

Segments count_segments(const Tiles &tiles, const Format &format) {
    return format.for_gpu ? count_shares(tiles, format) : Bands(tiles, format).counts;
}

Segments pack_segments(const Pattern &pattern, const Format &format) {
    const Tiles tiles = cut_into_tiles(pattern, format.tiling);
    if (format.for_gpu) {
        return pack_shares(tiles, format);
    }
    const KernelShape &shape = format.shape;
    const Bands bands(tiles, format);
    Segments packed = bands.counts;
    const int64_t field_count = segment::fields(shape);
    if (format.has_spans()) {
        packed.spans.resize(packed_size(int64_t{shape.ways} * packed.per_band * packed.bands));
    } else {
        packed.entries.resize(packed_size(packed.steps * values_per_step(shape)), -1);
    }
    packed.columns.resize(packed_size(packed.steps * shape.ways), shape.window > 0 ? -1 : tiles.columns);
    packed.fields.resize(packed_size(field_count * packed.per_band * packed.bands));

    int32_t step = 0;
    int32_t *band_fields = packed.fields.data();
    for (const std::vector<Run> &runs : bands.runs) {
        std::vector<bool> is_started(static_cast<size_t>(shape.band_rows));
        const std::vector<Run> padded = bands.padded(runs);
        for (int index = 0; index < packed.per_band; index++) {
            const Run &run = padded[static_cast<size_t>(index)];
            int32_t *fields = band_fields + index * field_count;
            if (run.count > 0) {
                fields[segment::first_step] = step / shape.depth;
                fields[segment::steps] = run.steps / shape.depth;
                if (shape.window > 0) {
                    copy_windows(tiles, run, shape, step, packed.first_column_of(index), packed);
                } else {
                    copy_steps(tiles, run, shape.ways, step, packed.first_column_of(index),
                               (fields - packed.fields.data()) / field_count, packed);
                }
                step += run.steps;
            }
            if (shape.window > 0) {
                const int in_slab = index % (packed.per_band / packed.slabs);
                place_sums(run, shape, in_slab, packed.per_band / packed.slabs, fields - in_slab * field_count);
            } else {
                route_sums(run, shape, is_started, fields);
            }
        }
        band_fields += packed.per_band * field_count;
    }
    return packed;
}

}  // namespace spillway::sparse
