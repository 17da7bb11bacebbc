#ifndef SPILLWAY_SPARSE_SEGMENTS_H
#define SPILLWAY_SPARSE_SEGMENTS_H

/** \file
 * The order in which a product visits a matrix. Rows are cut into bands, and columns into partitions.
 * A piece is a row's tiles in one partition. A segment is `ways` pieces of like length, which take
 * one step each in turn. Sorting by length keeps the padding small and the loops' ends predictable.
 */

#include "sparse/kernel_shape.h"
#include "sparse/tiles.h"

namespace spillway::sparse {

struct SegmentFormat {
    KernelShape shape;
    int partition_columns = INT32_MAX;
    /** A GPU has one piece for each row, and looks the sums up. A CPU scatters them. */
    bool for_gpu = false;
    /** Each row ends in one of the segment::finals, which stand last in each band. */
    bool has_finals = false;
};

/** The rows in each band. */
int band_height(const SegmentFormat &format, int64_t rows);

struct Segments {
    int bands = 0;
    int band_height = 0;
    int per_band = 0;
    int64_t steps = 0;
    /** (field, segment, band). Empty segments pad the bands to the same count. */
    std::vector<int32_t> fields;
    /** (way, step), in the order of the visit, so that they stream. Padding points past the last column. */
    std::vector<int32_t> columns;
    /** (way, row of the tile, column of the tile, step): the pattern's entry there, or -1. */
    std::vector<int32_t> entries;
};

Segments pack_segments(const Tiles &tiles, const SegmentFormat &format);

/** Only the counts. */
Segments count_segments(const Tiles &tiles, const SegmentFormat &format);

}  // namespace spillway::sparse

#endif
