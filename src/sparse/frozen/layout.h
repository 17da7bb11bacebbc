#ifndef SPILLWAY_SPARSE_FROZEN_LAYOUT_H
#define SPILLWAY_SPARSE_FROZEN_LAYOUT_H

/** \file
 * The one copy of W that a frozen layer has on a CPU, as its kernels see it. It is in one of two forms.
 */

#include <cstdint>

namespace spillway::sparse {

enum class WeightType;

namespace frozen {

/** A row of a bitmap has whole words of so many columns, and no word has two scales. */
constexpr int word_columns = 32;

/** So many values can be read past the last, and written past the last that is unpacked. */
constexpr int overrun = 64;

struct Values {
    WeightType type;
    const void *data;
    /** Of int8 values: the one at `row * scales_per_row + (column >> scale_shift)` multiplies each. */
    const float *scales;
    int64_t scales_per_row;
    int scale_shift;
};

/** The values go row by row, and a bit for each column says whether it has one. */
struct Bitmap {
    Values values;
    int columns;
    /** Where each row's values start, and then their number. */
    const int32_t *offsets;
    /** A row's first column is the lowest bit of its first byte. */
    const uint8_t *bits;
    int64_t row_bytes;
};

/** The rows of a bitmap whose entries are unpacked at once. */
constexpr int bitmap_band_rows = 128;

/** Those entries follow a header for each of the rows. Its value is the bits of the row's first step, and its column is
 * the number of steps. */
constexpr int unpacked_start = bitmap_band_rows;

/** The values go in the order of pack/segments.h, in slabs, and each has a column of 16 bits. */
struct Indexed {
    Values values;
    const uint16_t *columns;
    const int32_t *fields;
    int ways;
    int band_rows;
    int slabs;
    int slab_columns;
    int segments_per_slab;
    /** Of each of the layer's groups, which lie along the diagonal. */
    int group_rows, group_columns;
};

}  // namespace frozen
}  // namespace spillway::sparse

#endif
