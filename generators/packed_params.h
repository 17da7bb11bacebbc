#ifndef SPILLWAY_GENERATORS_PACKED_PARAMS_H
#define SPILLWAY_GENERATORS_PACKED_PARAMS_H

/** \file
 * Holds a packed W in the parameters of a JIT pipeline, for LayerFuncs. They are parameters and not constants, so that
 * W's values and pattern can change without compiling the pipeline again.
 */

#include <spillway/sparse/matrix.h>

#include "dots.h"
#include "product.h"
#include "sparse/pack/format.h"

namespace spillway::sparse::stages {

class ProductParams {
public:
    explicit ProductParams(const Format &format);

    void set_pattern(const Pattern &pattern, const Format &format);
    void set_values(const std::vector<float> &weights);

    PackedMatrix matrix(const KernelShape &shape) const;

    /** These are parameters because a GPU's band height and slab width depend on the pattern. */
    Halide::Param<int> band_height, slab_columns;

private:
    Halide::ImageParam segments, columns, values;
    std::vector<int32_t> entries;
};

class DotsParams {
public:
    explicit DotsParams(const Format &format);

    void set_pattern(const Pattern &pattern, const Format &format, int threads, int batch_parts);

    PackedChunks chunks() const;
    SharedChunks tasks() const;
    /** Picks an entry's gradient out of the kernel's `dots`, which are in the order of the chunks. */
    Expr dot_of(const Expr &entry, const Func &dots, const Format &format) const;

private:
    Halide::ImageParam fields, places, origins;
    Halide::Param<int> task_chunks, task_rows, task_columns, parts;
};

}  // namespace spillway::sparse::stages

#endif
