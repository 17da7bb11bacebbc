#ifndef SPILLWAY_GENERATORS_PACKETS_TILE_H
#define SPILLWAY_GENERATORS_PACKETS_TILE_H

#include "packets/reader.h"

namespace spillway::sparse::stages {

/** A dense tile of W in shared memory, as (column, row, slab, band). A block's threads clear it, and then each row's
 * share of them write its entries. Rows past W's last repeat that one. A block that goes on to the next slab should
 * prefetch it. The caller says where it is computed. */
Func dense_tile(const Packets &w, Type type, int rows, int threads, bool prefetches);

}  // namespace spillway::sparse::stages

#endif
