#ifndef SPILLWAY_SPARSE_FROZEN_LAYOUT_H
#define SPILLWAY_SPARSE_FROZEN_LAYOUT_H

/** \file
 * Plain views of the one copy of W that a frozen layer has on a CPU, as a bitmap (bitmap.h) or as indexed values
 * (indexed.h). The routines that read them are compiled once for each instruction set and must share no inline code
 * (simd/vectors.h), so these are structs of pointers with no methods.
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
    /** For int8 values only. Each is multiplied by the scale at `row * scales_per_row + (column >> scale_shift)`. */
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

/** Where the unpacked entries start. Before them is a header for each row, which has the bits of the row's first step
 * in place of a value, and its number of steps in place of a column. */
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
    /** The shape of each of the layer's groups, which lie along the diagonal. */
    int group_rows, group_columns;
};

}  // namespace frozen
}  // namespace spillway::sparse

#endif
