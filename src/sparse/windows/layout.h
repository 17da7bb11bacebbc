#ifndef SPILLWAY_SPARSE_WINDOWS_LAYOUT_H
#define SPILLWAY_SPARSE_WINDOWS_LAYOUT_H

/** \file
 * What the window kernel and its packing agree on. Its columns are a byte for each (step of a unit, way, unit), which
 * is an offset into the step's window, and after all of those, each window's start in 16 bits. A slab has
 * one segment for each vector of rows, whose `source` fields say where among the slab's sums those rows' are.
 */

namespace spillway::sparse::windows {

constexpr int unit_steps = 4;
/** The offset of a way that has no entry in the window. */
constexpr int idle = 0x80;

/** With `samples` at a time, a slab of X and a band's sums are on the stack, and fit the nearest cache. */
constexpr int samples = 4;
constexpr int most_slab_columns = 2048;
constexpr int band_rows = 256;

}  // namespace spillway::sparse::windows

#endif
