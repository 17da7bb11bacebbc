#include "sparse/pack/unpack.h"

namespace spillway::sparse {
namespace {

int32_t before_compaction(const std::vector<int32_t> *kept, int32_t index) {
    return kept == nullptr || kept->empty() ? index : (*kept)[static_cast<size_t>(index)];
}

}  // namespace

void visit_stored(const Segments &counts, const int32_t *fields, const std::function<int32_t(int64_t)> &column_at,
                  const std::vector<bool> &is_stored, const Format &format,
                  const std::function<void(size_t position, int32_t row, int32_t column)> &visit) {
    const KernelShape &shape = format.shape;
    const Compaction *kept = format.tiling.compaction;
    const int per_step = values_per_step(shape);
    for (int index = 0; index < counts.bands * counts.per_band; index++, fields += segment::fields(shape)) {
        const int32_t band_row = index / counts.per_band * counts.band_height;
        const int64_t first = int64_t{fields[segment::first_step]} * shape.depth * per_step;
        const int64_t end = first + int64_t{fields[segment::steps]} * shape.depth * per_step;
        for (int64_t position = first; position < end; position++) {
            if (!is_stored[static_cast<size_t>(position)]) {
                continue;
            }
            const auto way = static_cast<int>(position % shape.ways);
            const auto in_tile = static_cast<int>(position % per_step) / shape.ways;
            const int32_t tile_row =
                format.for_gpu ? fields[segment::tile_row] * shape.tile.rows : fields[segment::destination(way)];
            const int32_t row = band_row + tile_row + in_tile % shape.tile.rows;
            const int32_t column = counts.first_column_of(index % counts.per_band) +
                                   column_at(position / per_step * shape.ways + way) + in_tile / shape.tile.rows;
            visit(static_cast<size_t>(position), before_compaction(kept != nullptr ? &kept->rows : nullptr, row),
                  before_compaction(kept != nullptr ? &kept->columns : nullptr, column));
        }
    }
}

}  // namespace spillway::sparse
