#ifndef SPILLWAY_SPARSE_FROZEN_ROUTINES_H
#define SPILLWAY_SPARSE_FROZEN_ROUTINES_H

/** \file
 * The inner loops that read a frozen layer's W on a CPU. They are C++, because Halide can't express the shuffle that
 * expands a bitmap's values. routines.cpp is compiled once for each instruction set, and each copy exports a table of
 * function pointers, of which the layer picks one at run time.
 */

#include <spillway/sparse/frozen.h>

#include "sparse/frozen/layout.h"

namespace spillway::sparse {
namespace frozen {

/** One sample's features, or one dense row of W. */
struct Line {
    Type type;
    void *data;
    int64_t stride;
};

/** The most rows and samples that `sum_rows` takes. The first is a multiple of every vector and of every tile. */
constexpr int task_rows = 48;
constexpr int task_samples = 16;

/** So many samples share each shuffle of W's values. More would not fit the registers. */
constexpr int tile_samples(int lanes) {
    return lanes < 16 ? 4 : 8;
}

/** The part of a bitmap to unpack: one band's rows within one slab of columns. Each row is padded to whole steps of
 * `ways` entries, with zeros in the column past the slab's last. */
struct Slab {
    int first_column;
    int columns;
    int ways;
    int first_row;
    int rows;
    /** Each row's first entry that no earlier slab took. The first slab sets them, and each moves them on. */
    int32_t *cursors;
};

struct Routines {
    /** Converts a sample to float32, and pads it with zeros up to `end`, which is in whole words. Returns whether all
     * are finite. */
    bool (*widen)(const Line &sample, int columns, float *to, int end);
    /** Adds the bias to a sample's sums, which are in whole vectors, and stores them. */
    void (*store)(const float *sums, const float *bias, bool relu, int rows, const Line &to);

    /** Writes `sums[sample * task_rows + row]`, for samples as `widen` leaves them. It multiplies every column, so they
     * must be finite. */
    void (*sum_rows)(const Bitmap &w, int first_row, int rows, const float *x, int64_t x_stride, int samples,
                     float *sums);
    /** Lists a slab's entries as float32, from `unpacked_start`, with their columns counted from the slab's first. */
    void (*unpack_slab)(const Bitmap &w, const Slab &slab, float *values, uint16_t *columns);
    /** Writes one dense row of W, with zeros where it has no entry. */
    void (*expand_row)(const Bitmap &w, int row, const Line &to);

    /** Adds one sample's products with a band's part of a slab to `sums`, which has two spare rows. `x` is that slab's
     * inputs, and then a zero. */
    void (*sum_segments)(const Indexed &w, int band, int slab, const float *x, float *sums);
    /** Copies the values of that part as float32. */
    void (*widen_segments)(const Indexed &w, int band, int slab, float *values);
};

}  // namespace frozen

namespace baseline {
extern const frozen::Routines frozen_routines;
}
namespace avx2 {
extern const frozen::Routines frozen_routines;
}
namespace avx512 {
extern const frozen::Routines frozen_routines;
}

}  // namespace spillway::sparse

#endif
