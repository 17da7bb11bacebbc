#ifndef SPILLWAY_GENERATORS_PRODUCT_H
#define SPILLWAY_GENERATORS_PRODUCT_H

/** \file
 * A sparse matrix times a batch: the forward pass, or on W's transpose, gradA. The matrix is run-time
 * data, as src/sparse/pack/segments.h packs it.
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
    /** Where `values` is not defined: those of a band's part of a slab, as (position from the part's first, slab,
     * band), and the most that any part has. */
    Func unpacked = {};
    Expr unpacked_size = {};

    Expr field(const Expr &index, const Expr &segment, const Expr &band) const {
        return pure_load(segments, {index, segment, band});
    }
};

/** Of what holds one column, or several that share a word. */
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
    /** Of panels and partial sums. */
    Halide::MemoryType scratch;
    /** If the shape has slabs, or on a GPU, a panel. */
    Expr slab_columns = {};
};

/** The steps of a CPU's segment, with the columns of a tile inside each. */
struct SegmentWalk {
    RDom domain;
    /** Of a way. */
    std::function<Expr(const Expr &)> column;
    /** Among the values. */
    Expr position;
};

SegmentWalk walk_segment(const PackedMatrix &w, const KernelShape &shape, const Expr &segment, const Expr &band,
                         const Expr &way, const Expr &row_of_tile);

}  // namespace spillway::sparse::stages

#endif
