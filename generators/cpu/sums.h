#ifndef SPILLWAY_GENERATORS_CPU_SUMS_H
#define SPILLWAY_GENERATORS_CPU_SUMS_H

/** \file
 * The stages that a CPU's products (SpMM) share. X is copied to a panel. The inner loop walks one segment, and for each
 * nonzero multiplies its value by its column's samples in the panel, into sums that stay in registers. A row may be
 * spread over several segments, so each segment's sums are then added to its band's, in the pool.
 */

#include "cpu/panel.h"
#include "product.h"

namespace spillway::sparse::stages {

class CpuSums {
public:
    /** Takes the first `segments` of each band. */
    CpuSums(const ProductJob &job, const Expr &segments);

    /** A new stage, of (place, row of the tile, way, segment, slab, band, strip). */
    Func sum_segments(const std::string &name, const Halide::LoopLevel &each_segment) const;

    /** The row of the band in a way's `field`. */
    Expr row_in(int field, const Expr &its_way, const Expr &its_segment, const Expr &its_band) const;

    /** The sample at a place in a strip. The batch must be at least one strip. */
    Expr sample_at(const Expr &its_place, const Expr &its_strip) const;

    /** With slabs, a task sums all of its bands at once, so `each_band` is not used. */
    void schedule(const Halide::LoopLevel &each_task, const Halide::LoopLevel &each_band);

    const Places places;
    Func sums{"sums"};  // (place, row of the band, band, strip)

private:
    Expr input_at(const Expr &column) const;
    Expr value_at(const Expr &position) const;

    PackedMatrix w;
    Operand x;
    KernelShape shape;
    Halide::MemoryType scratch;
    Var place{"place"}, feature{"feature"}, row{"row"}, way{"way"}, segment{"segment"}, slab{"slab"}, band{"band"},
        strip{"strip"};
    std::optional<Panel> panel;
    /** In place of a panel, where a strip is one sample. */
    Func sample_copy{"sample_copy"};
    Expr slabs;
    RDom visit;
};

}  // namespace spillway::sparse::stages

#endif
