#ifndef SPILLWAY_SPARSE_PACK_PATCHES_H
#define SPILLWAY_SPARSE_PACK_PATCHES_H

/** \file
 * gradW's chunks for a GPU kernel with panels. A patch is a block's task: a chunk for each thread, from consecutive
 * rows of one partition. Threads that it has none for get its last row, and columns of -1. Its panel has the
 * partition's columns and then its rows, from its origin. In place of a row or a column, a field is the vector there
 * that the thread reads first.
 *
 * Fields go by (thread, field, patch), and dots go by (way of a four, thread, four, patch). So a warp's loads and
 * stores of them coalesce.
 */

#include "sparse/pack/chunks.h"

namespace spillway::sparse {

/** In chunks. */
int64_t count_patches(const Tiles &tiles, const Format &format);

Chunks pack_patches(const Tiles &tiles, int nonzeros, const Format &format);

}  // namespace spillway::sparse

#endif
