#ifndef SPILLWAY_SPARSE_PACK_GPU_SHAPE_H
#define SPILLWAY_SPARSE_PACK_GPU_SHAPE_H

/** \file
 * Sizes and index formulas that follow from a GPU kernel's shape. The packer, the cost model and the kernel's stages
 * must agree on them exactly, so they are written once, here. An Index is an int on the host, or an Expr in a kernel. A
 * *place* is the position of one feature's samples in a panel.
 */

#include <numeric>

#include "sparse/pack/shape.h"

namespace spillway::sparse::gpu {

constexpr int warp_threads = 32;
constexpr int block_warps = 8;
constexpr int block_threads = block_warps * warp_threads;

/** A thread's widest access. */
constexpr int vector_bytes = 16;
constexpr int most_lanes = 8;
/** Shared memory serves this many vectors at once, if they lie at different places in their 128 bytes. */
constexpr int vector_banks = 8;

/** The number of vectors in a strip. */
constexpr int vectors(const KernelShape &shape) {
    return shape.strip / shape.lanes;
}

/** The number of pieces that a block sums at once. */
constexpr int pieces(const KernelShape &shape) {
    return block_warps * shape.ways;
}

/** A panel has a place for each feature. Places that differ modulo this are in different banks. */
constexpr int banks(const KernelShape &shape) {
    return vector_banks / vectors(shape);
}

/** The number of features that a thread copies to a panel at once. More would spill registers as they are
 * transposed. */
constexpr int copied_features = 4;

/** A panel's length is a multiple of this. */
constexpr int panel_step(const KernelShape &shape) {
    return banks(shape) * copied_features;
}

/** With the zeros that follow them, a product's vectors can be numbered in 16 bits. */
constexpr int most_panel_columns = (1 << 15) - 16;

/** Maps a feature to its place in the panel, and back. Each thread copies a few adjacent features, so those are spread
 * out, which puts neighbouring threads' stores in different banks. */
// @{
template<typename Index>
Index place_of(const KernelShape &shape, const Index &feature) {
    const int step = panel_step(shape);
    return feature / step * step + feature % copied_features * banks(shape) + feature % step / copied_features;
}
template<typename Index>
Index feature_at(const KernelShape &shape, const Index &place) {
    const int step = panel_step(shape);
    return place / step * step + place % banks(shape) * copied_features + place % step / banks(shape);
}
// @}

/** A unit of a product is several steps of one column, or one step of several. A thread loads the values of so many of
 * those columns together. */
constexpr int run_columns(const KernelShape &shape) {
    return largest_divisor(shape.depth * shape.tile.columns, 4);
}

/** Where a way's nth value is among a product's, counting from the first unit. The ways' runs are interleaved, so that
 * a warp's loads coalesce. */
constexpr int64_t value_position(const KernelShape &shape, int64_t way, int64_t nth) {
    const int run = run_columns(shape) * shape.tile.rows;
    return (nth / run * shape.ways + way) * run + nth % run;
}

/** Where the column of a way's nth step is among a product's columns, interleaved likewise. */
constexpr int64_t column_position(const KernelShape &shape, int64_t way, int64_t nth) {
    return (nth / shape.depth * shape.ways + way) * shape.depth + nth % shape.depth;
}

/** A band's height is a multiple of this, so that it is whole tiles, and whole sectors of a batch-major result. */
constexpr int band_step(const KernelShape &shape) {
    return shape.tile.rows * 2 * shape.lanes / std::gcd(shape.tile.rows, 2 * shape.lanes);
}

/** The rows that a band's totals take in shared memory, with the gaps that keep them in different banks. */
constexpr int total_rows(const KernelShape &shape) {
    return shape.band_rows + shape.band_rows / shape.lanes + 2;
}

}  // namespace spillway::sparse::gpu

#endif
