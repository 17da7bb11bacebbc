#ifndef SPILLWAY_SPARSE_PACK_SHARES_H
#define SPILLWAY_SPARSE_PACK_SHARES_H

/** \file
 * A product's segments for a GPU, where a segment is a warp's work. In each slab, a band's rows are cut into no more
 * pieces than its block sums at once, as short as that allows, so that no row sets the block's time.
 *
 * A piece's sum goes to the slot that its `destination` names. A row's slots are adjacent: the nth `source` of a slab's
 * segments is the first slot of the band's nth row of tiles. gpu_shape.h has the order of columns and values.
 * For a kernel with a panel, a column is the vector there that its thread reads first: of the two at each place, odd
 * threads start with the second.
 */

#include "sparse/pack/segments.h"

namespace spillway::sparse {

Segments count_shares(const Tiles &tiles, const Format &format);
Segments pack_shares(const Tiles &tiles, const Format &format);

/** Of each slab but the last. */
int gpu_slab_columns(const KernelShape &shape, int64_t columns, int partition_columns);

/** Of the nth `source` among a slab's fields. */
template<typename Index>
Index source_field(const KernelShape &shape, const Index &row) {
    return row / shape.ways * segment::fields(shape) + row % shape.ways * 2 + segment::source(0);
}

}  // namespace spillway::sparse

#endif
