#ifndef SPILLWAY_SPARSE_FROZEN_PACKET_LAYOUT_H
#define SPILLWAY_SPARSE_FROZEN_PACKET_LAYOUT_H

/** \file
 * The one copy of W that a frozen layer has on CUDA, as its packer and its kernels see it.
 *
 * A *packet* is eight nonzeros of one row: their values, and 64 bits for their columns, or a byte of index for each.
 * The columns are delta-coded, as the first column and the seven *steps* to the others, so a thread can take any packet
 * without reading the ones before it. Packets go row by row, which lets a warp stream a row. None crosses a multiple of
 * `slab_columns`, and an array says where each row's part of each slab starts, which lets a block rebuild a dense tile.
 *
 * A packet that is short of entries begins with padding: a value of 0 at its first entry's column, and then a step of
 * 0. A thread that writes the values to a tile in order therefore leaves the right one there.
 */

#include <spillway/sparse/frozen.h>

namespace spillway::sparse::packet {

constexpr int entries = 8;
constexpr int slab_columns = 1024;

constexpr int step_bits = 7;
constexpr int column_bits = 15;
/** The first column lies across the two 32-bit words, so that no step does. */
constexpr int column_shift = 4 * step_bits;

/** The position, within the 64 bits, of the step that follows an entry. */
constexpr int step_shift(int entry) {
    return entry * step_bits + (entry * step_bits < column_shift ? 0 : column_bits);
}

constexpr int value_bytes(WeightType type) {
    return type == WeightType::Float32 ? 4 : type == WeightType::Int8 ? 1 : 2;
}

/** The log2 of the fewest threads that share a row, in the kernel for a few samples. */
constexpr int least_sharer_bits = 3;

/** The most samples in one launch, since they go along an axis of the grid that CUDA limits. */
constexpr int most_samples = 1 << 15;

/** The kernels load X in aligned vectors of up to so many adjacent features. */
constexpr int feature_step = 8;

}  // namespace spillway::sparse::packet

#endif
