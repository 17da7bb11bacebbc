#ifndef SPILLWAY_GENERATORS_PRODUCT_H
#define SPILLWAY_GENERATORS_PRODUCT_H

/** \file
 * A sparse matrix times a batch: the forward pass, or on W's transpose, gradA. The matrix is run-time
 * data, as src/sparse/segments.h packs it.
 */

#include "operand.h"

namespace spillway::sparse::stages {

struct PackedMatrix {
    Func segments;  // (field, segment, band)
    Func columns;   // (way, step), flattened
    Func values;    // (way, row of the tile, column of the tile, step), flattened; float32
    Expr segments_per_band;
    Expr bands;
    Expr steps;
};

struct Product {
    /** To be read at its consumer's own coordinates, which start at 0. Not a Func, so that the consumer's
     * specializations can simplify it. */
    std::function<Expr(const Expr &sample, const Expr &row)> at;
    /** Computes the product in tiles of its consumer, which has the `output` strides, and schedules that. */
    std::function<void(Func consumer)> schedule;
};

/** A task packs one strip of the batch, and takes it through `bands_per_task` bands. */
Product cpu_product(const PackedMatrix &w, const Operand &x, const Strides &output, const Processor &processor,
                    const KernelShape &shape, const Expr &bands_per_task);

/** The same for a feature-major result, at a batch of at least one strip. Each row's last segment stores it, so the
 * stores overlap the sums of the next. Its bands may be shorter than the shape's. */
Func direct_cpu_product(const PackedMatrix &w, const Operand &x, const Expr &rows, const Expr &band_height,
                        const std::function<Expr(const Expr &sum, const Expr &row)> &finish, const Processor &processor,
                        const KernelShape &shape, const Expr &bands_per_task);

/** A block takes one strip through one band. */
Product gpu_product(const PackedMatrix &w, const Operand &x, const Strides &output, Variant variant,
                    const KernelShape &shape);

/** A warp takes one strip through one row of tiles, and stores its sums straight from registers. */
Func warp_gpu_product(const PackedMatrix &w, const Operand &x, const Expr &rows,
                      const std::function<Expr(const Expr &sum, const Expr &row)> &finish, Variant variant,
                      const KernelShape &shape);

/** The steps of a segment, with the columns of a tile inside each. */
struct SegmentWalk {
    RDom domain;
    /** Of a way. */
    std::function<Expr(const Expr &)> column;
    Expr value;
};

/** The domain covers each step of a unit, unless `in_unit` picks one. */
SegmentWalk walk_segment(const PackedMatrix &w, const KernelShape &shape, const Expr &segment, const Expr &band,
                         const Expr &way, const Expr &row_of_tile, const Expr &in_unit = {});

}  // namespace spillway::sparse::stages

#endif
