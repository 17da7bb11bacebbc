#ifndef SPILLWAY_SPARSE_PACK_SEGMENTS_H
#define SPILLWAY_SPARSE_PACK_SEGMENTS_H

/** \file
 * The packed form of W for a product (SpMM), in the terms of shape.h. Summing one CSR row at a time would make each
 * multiply-add wait for the one before, so several rows are interleaved, and stored in the order in which the kernel
 * reads them.
 *
 * A *piece* is a run of one row's tiles within one partition. A *segment* is `ways` pieces from one band, stored
 * interleaved as in sliced ELLPACK. Each *step* of a segment has one tile from each of its pieces, and shorter pieces
 * are padded with zeros. Pieces are sorted by length, which keeps the padding small and the loops' ends predictable. A
 * segment's *fields* say where its steps are, and which row each way's sum belongs to. shares.h says how a GPU's
 * differ.
 */

#include "sparse/pack/format.h"
#include <functional>

namespace spillway::sparse {

/** The rows in each band. */
int band_height(const KernelShape &shape, int64_t rows);

/** Where a piece's values are in the pattern's order, if they are consecutive there. */
struct EntrySpan {
    int32_t first_entry = 0;
    int32_t length = 0;
};

struct Segments {
    int rows = 0;
    int bands = 0;
    int band_height = 0;
    int per_band = 0;
    int64_t steps = 0;
    /** The width of each slab but the last. A band has the same number of segments for each slab. */
    int slab_columns = 1;
    int slabs = 1;
    /** (field, segment, band). Empty segments pad the bands to the same count. */
    std::vector<int32_t> fields;
    /** (way, step), in the order of the visit, so that they stream. They count from their slab's first. Padding points
     * past its last, or among windows, is -1. */
    std::vector<int32_t> columns;
    /** (way, row of the tile, column of the tile, step): the pattern's entry there, or -1. */
    std::vector<int32_t> entries;
    /** (way, segment, band), in place of `entries` if the format has them. */
    std::vector<EntrySpan> spans;

    /** The first column of the slab that one of a band's segments is in. */
    int32_t first_column_of(int segment) const {
        return segment / (per_band / slabs) * slab_columns;
    }
};

Segments pack_segments(const Pattern &pattern, const Format &format);

/** Returns only the counts and leaves the arrays empty, which is enough to size a packing. */
Segments count_segments(const Tiles &tiles, const Format &format);

/** Calls `visit` on each position among the packed values of the forward pass that `is_stored` marks, with its row
 * in W and its column along the diagonal. `column_at` reads Segments::columns. */
void visit_stored(const Segments &counts, const int32_t *fields, const std::function<int32_t(int64_t)> &column_at,
                  const std::vector<bool> &is_stored, const Format &format,
                  const std::function<void(size_t position, int32_t row, int32_t column)> &visit);

}  // namespace spillway::sparse

#endif
