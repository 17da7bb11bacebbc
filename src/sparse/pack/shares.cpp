#include "sparse/pack/shares.h"

#include <cmath>

#include "sparse/pack/banks.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse {
namespace {

/** Consecutive tiles of one row. */
struct ShareRun {
    int32_t first = 0;
    int32_t length = 0;
    int32_t slot = 0;
};

/** A band's part of a slab. */
struct Deal {
    /** Longest first, and padded with empty ones. */
    std::vector<ShareRun> pieces;
    /** For each row, and one more. */
    std::vector<int32_t> first_slots;
};

/** In units. */
int64_t longest_piece(const std::vector<ShareRun> &rows, const KernelShape &shape) {
    int64_t most = 1;
    for (const ShareRun &row : rows) {
        most = std::max(most, divide_up(row.length, shape.depth));
    }
    // One thread adds up a row's pieces, each in about half of a step's time.
    auto least = static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(most) / (2 * shape.depth))));
    while (least < most) {
        const int64_t middle = (least + most) / 2;
        int64_t count = 0;
        for (const ShareRun &row : rows) {
            count += divide_up(row.length, middle * shape.depth);
        }
        count <= gpu::pieces(shape) ? most = middle : least = middle + 1;
    }
    return most;
}

/** Rows are cut between units, so that only their last pieces need padding. */
Deal deal_out(const std::vector<ShareRun> &rows, const KernelShape &shape) {
    const int64_t longest = longest_piece(rows, shape);
    Deal deal{std::vector<ShareRun>(static_cast<size_t>(gpu::pieces(shape))), {0}};
    auto next = deal.pieces.begin();
    for (ShareRun rest : rows) {
        for (int64_t parts = divide_up(rest.length, longest * shape.depth); parts > 0; parts--) {
            const auto length = static_cast<int32_t>(
                std::min<int64_t>(divide_up(rest.length, shape.depth) / parts * shape.depth, rest.length));
            *next++ = {rest.first, length};
            rest = {rest.first + length, rest.length - length};
        }
        deal.first_slots.push_back(static_cast<int32_t>(next - deal.pieces.begin()));
    }
    for (size_t slot = 0; slot < deal.pieces.size(); slot++) {
        deal.pieces[slot].slot = static_cast<int32_t>(slot);
    }
    // By units alone, which keeps neighbouring slots together.
    std::stable_sort(deal.pieces.begin(), deal.pieces.end(), [&](const ShareRun &a, const ShareRun &b) {
        return divide_up(a.length, shape.depth) > divide_up(b.length, shape.depth);
    });
    return deal;
}

/** Calls `take` on each band's slabs in turn, with the slab's first column. */
template<typename Take>
void deal_each_slab(const Tiles &tiles, const KernelShape &shape, const Segments &counts, Take take) {
    const int32_t *offsets = tiles.offsets.data();
    const int32_t *columns = tiles.first_columns.data();
    std::vector<ShareRun> rows(static_cast<size_t>(counts.band_height / shape.tile.rows));
    for (int64_t band = 0; band < counts.bands; band++) {
        for (int64_t slab = 0; slab < counts.slabs; slab++) {
            int64_t row = band * static_cast<int64_t>(rows.size());
            for (ShareRun &stretch : rows) {
                const int32_t *begin = columns + offsets[std::min<int64_t>(row, tiles.tile_rows())];
                const int32_t *end = columns + offsets[std::min<int64_t>(++row, tiles.tile_rows())];
                begin = std::lower_bound(begin, end, slab * counts.slab_columns);
                end = std::lower_bound(begin, end, (slab + 1) * counts.slab_columns);
                stretch = {static_cast<int32_t>(begin - columns), static_cast<int32_t>(end - begin)};
            }
            take(deal_out(rows, shape), static_cast<int32_t>(slab * counts.slab_columns));
        }
    }
}

/** Writes a warp's pieces from a unit on. */
void copy_pieces(const Tiles &tiles, const KernelShape &shape, const ShareRun *pieces, int32_t first_column,
                 int64_t first_unit, Segments &packed) {
    const auto steps = static_cast<size_t>(divide_up(pieces->length, shape.depth) * shape.depth);
    std::vector<Walk> walks(static_cast<size_t>(shape.ways), Walk(steps, {shape.has_panel ? 0 : tiles.columns, -1}));
    for (size_t way = 0; way < walks.size(); way++) {
        for (int32_t step = 0; step < pieces[way].length; step++) {
            const int32_t tile = pieces[way].first + step;
            const int32_t column = tiles.first_columns[static_cast<size_t>(tile)] - first_column;
            walks[way][static_cast<size_t>(step)] = {shape.has_panel ? gpu::place_of(shape, column) : column, tile};
        }
    }
    if (shape.has_panel) {
        avoid_bank_conflicts(walks, packed.slab_columns);
    }
    const int64_t area = int64_t{shape.tile.rows} * shape.tile.columns;
    for (int64_t way = 0; way < shape.ways; way++) {
        int64_t step = first_unit * shape.depth;
        for (const auto [column, tile] : walks[static_cast<size_t>(way)]) {
            packed.columns[static_cast<size_t>(gpu::column_position(shape, way, step))] =
                shape.has_panel ? 2 * column + static_cast<int32_t>(way % 2) : column;
            for (int64_t element = 0; tile >= 0 && element < area; element++) {
                packed.entries[static_cast<size_t>(gpu::value_position(shape, way, step * area + element))] =
                    tiles.entries[static_cast<size_t>(tile * area + element)];
            }
            step++;
        }
    }
}

}  // namespace

int gpu_slab_columns(const KernelShape &shape, int64_t columns, int partition_columns) {
    const int64_t all = std::max<int64_t>(columns, 1);
    if (!shape.has_panel) {
        return static_cast<int>(all);
    }
    const int step = gpu::panel_step(shape);
    const int64_t slabs =
        divide_up(all, std::clamp<int64_t>(partition_columns, step, gpu::most_panel_columns) / step * step);
    return static_cast<int>(divide_up(all, slabs * step) * step);
}

Segments count_shares(const Tiles &tiles, const Format &format) {
    const KernelShape &shape = format.shape;
    Segments counts;
    counts.rows = tiles.rows;
    counts.band_height = format.band_height;
    counts.bands = static_cast<int>(divide_up(tiles.rows, format.band_height));
    counts.slab_columns = gpu_slab_columns(shape, tiles.columns, format.partition_columns);
    counts.slabs = static_cast<int>(divide_up(std::max(tiles.columns, 1), counts.slab_columns));
    counts.per_band = counts.slabs * gpu::block_warps;
    packed_size(int64_t{counts.per_band} * counts.bands * segment::fields(shape));
    deal_each_slab(tiles, shape, counts, [&](const Deal &deal, int32_t /*first_column*/) {
        for (auto first = deal.pieces.begin(); first != deal.pieces.end(); first += shape.ways) {
            counts.steps += divide_up(first->length, shape.depth) * shape.depth;
        }
    });
    counts.steps = std::max<int64_t>(counts.steps, shape.depth);  // Halide takes no empty input
    return counts;
}

Segments pack_shares(const Tiles &tiles, const Format &format) {
    const KernelShape &shape = format.shape;
    Segments packed = count_shares(tiles, format);
    packed.entries.resize(packed_size(packed.steps * values_per_step(shape)), -1);
    packed.columns.resize(packed_size(packed.steps * shape.ways));
    packed.fields.resize(packed_size(int64_t{packed.per_band} * packed.bands * segment::fields(shape)));
    int32_t *fields = packed.fields.data();
    int32_t unit = 0;
    deal_each_slab(tiles, shape, packed, [&](const Deal &deal, int32_t first_column) {
        for (int row = 0; row < gpu::pieces(shape); row++) {
            const size_t known = std::min(static_cast<size_t>(row), deal.first_slots.size() - 1);
            fields[source_field(shape, row)] = deal.first_slots[known];
        }
        for (auto first = deal.pieces.begin(); first != deal.pieces.end(); first += shape.ways) {
            fields[segment::first_step] = unit;
            fields[segment::steps] = static_cast<int32_t>(divide_up(first->length, shape.depth));
            for (int way = 0; way < shape.ways; way++) {
                fields[segment::destination(way)] = first[way].slot;
            }
            copy_pieces(tiles, shape, &*first, first_column, unit, packed);
            unit += fields[segment::steps];
            fields += segment::fields(shape);
        }
    });
    return packed;
}

}  // namespace spillway::sparse
