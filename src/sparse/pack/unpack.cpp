#include "sparse/pack/segments.h"

#include "sparse/pack/gpu_shape.h"
#include "sparse/pack/shares.h"

namespace spillway::sparse {
namespace {

int32_t before_compaction(const std::vector<int32_t> *kept, int32_t index) {
    return kept == nullptr || kept->empty() ? index : (*kept)[static_cast<size_t>(index)];
}

/** The row of its band whose sum a way of a segment is part of. */
int32_t row_of_way(const int32_t *fields, int segment_index, int way, const Format &format) {
    const int32_t destination = fields[segment::destination(way)];
    if (!format.for_gpu) {
        return destination;
    }
    const int32_t *slab = fields - ptrdiff_t{segment_index % gpu::block_warps} * segment::fields(format.shape);
    int row = 0;
    while (row + 1 < gpu::pieces(format.shape) && slab[source_field(format.shape, row + 1)] <= destination) {
        row++;
    }
    return row * format.shape.tile.rows;
}

}  // namespace

void visit_stored(const Segments &counts, const int32_t *fields, const std::function<int32_t(int64_t)> &column_at,
                  const std::vector<bool> &is_stored, const Format &format,
                  const std::function<void(size_t position, int32_t row, int32_t column)> &visit) {
    const KernelShape &shape = format.shape;
    const Compaction *kept = format.tiling.compaction;
    const int area = shape.tile.rows * shape.tile.columns;
    for (int index = 0; index < counts.bands * counts.per_band; index++, fields += segment::fields(shape)) {
        const int64_t first = int64_t{fields[segment::first_step]} * shape.depth * area;
        const int64_t end = first + int64_t{fields[segment::steps]} * shape.depth * area;
        for (int way = 0; way < shape.ways; way++) {
            const int32_t first_row =
                index / counts.per_band * counts.band_height + row_of_way(fields, index, way, format);
            for (int64_t nth = first; nth < end; nth++) {
                const auto position =
                    static_cast<size_t>(format.for_gpu ? gpu::value_position(shape, way, nth) : nth * shape.ways + way);
                if (!is_stored[position]) {
                    continue;
                }
                const int64_t step = nth / area;
                const int32_t stored =
                    column_at(format.for_gpu ? gpu::column_position(shape, way, step) : step * shape.ways + way);
                const auto in_tile = static_cast<int>(nth % area);
                const int32_t column = counts.first_column_of(index % counts.per_band) + in_tile / shape.tile.rows +
                                       (shape.has_column_pairs ? gpu::feature_at(shape, stored / 2) : stored);
                visit(position,
                      before_compaction(kept != nullptr ? &kept->rows : nullptr, first_row + in_tile % shape.tile.rows),
                      before_compaction(kept != nullptr ? &kept->columns : nullptr, column));
            }
        }
    }
}

}  // namespace spillway::sparse
