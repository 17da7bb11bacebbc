#ifndef SPILLWAY_GENERATORS_CPU_SUMS_H
#define SPILLWAY_GENERATORS_CPU_SUMS_H

/** \file
 * The stages that a CPU's products share: a panel of X, each segment's sums in registers, and each band's in the pool.
 */

#include "product.h"

namespace spillway::sparse::stages {

class CpuSums {
public:
    /** Takes the first `segments` of each band. `fills_strip` says that the batch is at least one strip. */
    CpuSums(const ProductJob &job, const Expr &segments, Expr fills_strip);

    /** A new stage, of (sample, row of the tile, way, segment, band). */
    Func sum_segments(const std::string &name, const Halide::LoopLevel &each_segment) const;

    /** The row of the band in a way's `field`. */
    Expr row_in(int field, const Expr &its_way, const Expr &its_segment, const Expr &its_band) const;

    void schedule(const Halide::LoopLevel &each_task, const Halide::LoopLevel &each_band);

    Func sums{"sums"};  // (sample, row of the band, band)

private:
    PackedMatrix w;
    KernelShape shape;
    int lanes;
    Halide::MemoryType scratch;
    Strides input;
    Expr whole;
    Expr last_column;
    Var sample{"sample"}, feature{"feature"}, row{"row"}, way{"way"}, segment{"segment"}, band{"band"};
    Func loaded{"loaded"}, panel{"panel"};
    RDom visit;
};

}  // namespace spillway::sparse::stages

#endif
