#ifndef SPILLWAY_GENERATORS_PACKED_PARAMS_H
#define SPILLWAY_GENERATORS_PACKED_PARAMS_H

/** \file
 * W, packed into the parameters of a JIT pipeline.
 */

#include <spillway/sparse/matrix.h>

#include "dots.h"
#include "product.h"
#include "sparse/pack/format.h"

namespace spillway::sparse::stages {

class ProductParams {
public:
    explicit ProductParams(const KernelShape &shape);

    void set_pattern(const Pattern &pattern, const Format &format);
    void set_values(const std::vector<float> &weights);

    PackedMatrix matrix(const KernelShape &shape) const;

private:
    Halide::ImageParam segments, columns, values;
    std::vector<int32_t> entries;
};

class DotsParams {
public:
    explicit DotsParams(const KernelShape &shape);

    void set_pattern(const Pattern &pattern, const Format &format, int threads);

    PackedChunks chunks() const;
    SharedChunks tasks() const;
    /** The one of the kernel's `dots` that is an entry's. */
    Expr dot_of(const Expr &entry, const Func &dots, const Format &format) const;

private:
    Halide::ImageParam fields, places, origins;
    Halide::Param<int> task_chunks, task_rows, task_columns;
};

}  // namespace spillway::sparse::stages

#endif
