#ifndef SPILLWAY_SPARSE_WINDOWS_LAYOUT_H
#define SPILLWAY_SPARSE_WINDOWS_LAYOUT_H

/** \file
 * What the window kernel and its packing agree on. Its columns are vectors of a 32-bit word for each way, which has
 * that way's offsets into the windows of a few steps, the first lowest. After all of those is each window's start in 16
 * bits. A slab has one segment for each vector of rows, whose `source` fields say where among the slab's sums those
 * rows' are.
 */

namespace spillway::sparse::windows {

constexpr int unit_steps = 4;

constexpr int offset_bits(int ways) {
    return ways > 8 ? 8 : 4;
}

/** The offset of a way that has no entry in the window. */
constexpr int idle_offset(int ways) {
    return 1 << (offset_bits(ways) - 1);
}

/** With `samples` at a time, a slab of X and a band's sums are on the stack, and fit the nearest cache. */
constexpr int samples = 4;
constexpr int most_slab_columns = 2048;
constexpr int band_rows = 256;

}  // namespace spillway::sparse::windows

#endif
