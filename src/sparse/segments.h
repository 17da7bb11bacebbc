#ifndef SPILLWAY_SPARSE_SEGMENTS_H
#define SPILLWAY_SPARSE_SEGMENTS_H

/** \file
 * The order in which a product visits W. Rows are cut into bands, and columns
 * into partitions, whose part of X fits the L1 cache. A segment is one row's entries in one partition.
 */

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

constexpr int band_rows = 256;

/** A task takes this many samples, which fill eight AVX2 accumulators. */
constexpr int strip_samples = 64;

struct Segment {
    int32_t row;  // within its band
    int32_t first;
    int32_t length;
};

struct Segments {
    int bands = 0;
    int per_band = 0;
    /** By band, then partition, then length, which lets the CPU predict the end of each. Empty ones pad
     * the bands to the same count. */
    std::vector<Segment> list;
    /** For each entry, in the order of the segments, so that the product reads them as a stream. */
    std::vector<int32_t> columns;
    std::vector<int32_t> sources;  // its position in the pattern
};

Segments cut_into_segments(const Pattern &pattern, int partition_columns);

}  // namespace spillway::sparse

#endif
