#ifndef SPILLWAY_GENERATORS_PACKETS_TILE_H
#define SPILLWAY_GENERATORS_PACKETS_TILE_H

/** \file
 * Rebuilds a dense tile of W from its packets, for the tensor cores (tiles.cpp) or for a dense library (dense.cpp). The
 * nonzeros are scattered into shared memory, so the scattered writes never reach global memory.
 */

#include "packets/reader.h"

namespace spillway::sparse::stages {

/** A dense tile of W in shared memory, as (column, row, slab, band). A block's threads clear it, and then each row's
 * share of them write its entries. Rows past W's last repeat that one. A block that goes on to the next slab should
 * prefetch it. The caller says where it is computed. */
Func dense_tile(const Packets &w, Type type, int rows, int threads, bool prefetches);

}  // namespace spillway::sparse::stages

#endif
