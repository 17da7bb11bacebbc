#ifndef SPILLWAY_GENERATORS_PRODUCT_H
#define SPILLWAY_GENERATORS_PRODUCT_H

/** \file
 * The inputs of the product kernels (SpMM), in cpu/product.cpp, cpu/product_direct.cpp and gpu/product.cpp. They
 * multiply a sparse matrix by a dense batch: W for the forward pass, or its transpose for gradA. The matrix is run-time
 * data, as src/sparse/pack/segments.h packs it, so one compiled kernel serves every pattern. Each kernel is a function
 * of a ProductJob and not a generator, so that LayerFuncs can put the same stages in a user's pipeline.
 *
 * src/sparse/pack/shape.h defines strip, panel, band, slab and way.
 */

#include "operand.h"

namespace spillway::sparse::stages {

struct PackedMatrix {
    Halide::ImageParam segments;  // (field, segment, band)
    Func columns;
    Func values;  // float32
    Expr segments_per_band;
    Expr bands;
    Expr steps;
    /** Used where `values` is not defined. `unpacked` has the values of one band in one slab, as (position from the
     * first of them, slab, band), and `unpacked_size` is the most that there can be. */
    Func unpacked = {};
    Expr unpacked_size = {};

    Expr field(const Expr &index, const Expr &segment, const Expr &band) const {
        return pure_load(segments, {index, segment, band});
    }
};

/** The type of an element of `columns`, which holds one column, or several that share a word. */
Halide::Type column_type(const KernelShape &shape);

PackedMatrix packed_matrix(const Halide::ImageParam &segments, const Halide::ImageParam &columns, const Func &values,
                           const KernelShape &shape);

/** All that a product's stages are given. Their result is of (sample, row), from 0. */
struct ProductJob {
    PackedMatrix w;
    Operand x;
    Strides output;
    Expr rows;
    /** A direct kernel's or a GPU's bands may be shorter than its shape's. */
    Expr band_height;
    /** On a CPU, a task packs one strip of the batch, and takes it through so many bands. */
    Expr bands_per_task;
    /** What is stored for a sum. */
    std::function<Expr(const Expr &sum, const Expr &sample, const Expr &row)> finish;
    Processor processor;
    KernelShape shape;
    /** Where panels and partial sums are stored. */
    Halide::MemoryType scratch;
    /** The width of a slab. It is set if the shape has slabs, or on a GPU, a panel. */
    Expr slab_columns = {};
};

/** The steps of a CPU's segment, with the columns of a tile inside each. */
struct SegmentWalk {
    RDom domain;
    /** Gives a way's column at the current step. */
    std::function<Expr(const Expr &)> column;
    /** The position of the current entry among the packed values. */
    Expr position;
};

SegmentWalk walk_segment(const PackedMatrix &w, const KernelShape &shape, const Expr &segment, const Expr &band,
                         const Expr &way, const Expr &row_of_tile);

}  // namespace spillway::sparse::stages

#endif
