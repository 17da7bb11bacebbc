#ifndef SPILLWAY_SPARSE_WINDOWS_LAYOUT_H
#define SPILLWAY_SPARSE_WINDOWS_LAYOUT_H

/** \file
 * The layout that the window kernel and its packer (pack/windows.h) agree on. A nonzero's column is stored as a small
 * offset into its step's window. The offsets come first, as vectors with a 32-bit word for each way. A word holds that
 * way's offsets for a few steps, the earliest in the lowest bits. After all of those comes each window's start, in 16
 * bits.
 *
 * A slab has one segment for each vector of rows. Rows are sorted into segments by length, so the `source` fields say
 * where among the slab's sums each row finds its own.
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
