#ifndef SPILLWAY_SPARSE_PACK_SHARES_H
#define SPILLWAY_SPARSE_PACK_SHARES_H

/** \file
 * Packs W for a GPU's product (SpMM), by sharing each band's nonzeros evenly among a block's threads. The terms are
 * those of segments.h, but a segment is one warp's work. Rows differ in length, and the longest would set the block's
 * time. So in each slab, the rows are cut into as many short pieces as the block can sum at once.
 *
 * The block keeps an array of partial sums, each element of which is a *slot* (unrelated to a pool's). A piece's sum
 * goes to the slot that its `destination` names. A row's slots are adjacent: the nth `source` of a slab's segments is
 * the first slot of the band's nth row of tiles. gpu_shape.h has the order of columns and values. For a kernel with a
 * panel, a column is the vector there that its thread reads first: of the two at each place, odd threads start with the
 * second.
 */

#include "sparse/pack/segments.h"

namespace spillway::sparse {

Segments count_shares(const Tiles &tiles, const Format &format);
Segments pack_shares(const Tiles &tiles, const Format &format);

/** The width of each slab but the last. */
int gpu_slab_columns(const KernelShape &shape, int64_t columns, int partition_columns);

/** The index, among a slab's fields, of the `source` that holds this row's first slot. */
template<typename Index>
Index source_field(const KernelShape &shape, const Index &row) {
    return row / shape.ways * segment::fields(shape) + row % shape.ways * 2 + segment::source(0);
}

}  // namespace spillway::sparse

#endif
