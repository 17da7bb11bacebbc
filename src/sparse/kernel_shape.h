#ifndef SPILLWAY_SPARSE_KERNEL_SHAPE_H
#define SPILLWAY_SPARSE_KERNEL_SHAPE_H

/** \file
 * The sizes that a kernel is compiled for, and that W must be packed to match. There are two kinds
 * of kernel: a product, W or its transpose times a batch, for forward and gradA; and dots, for gradW.
 */

#include <algorithm>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

enum class Variant {
    Wide,         // samples fill several vectors. A GPU loads four at once, so they must be adjacent and aligned
    Narrow,       // on a CPU, for batches that would leave those vectors half empty; on a GPU, for any strides
    Lanes,        // one sample at a time
    Staged,       // a GPU product that copies its inputs to a panel first
    Direct,       // as Wide, but a CPU uses a feature-major Y or dY where it lies, with no panel
    Slim,         // a CPU's dots on one vector of samples, for the least scratch
    Warps,        // a GPU's whole warp shares a row or a chunk, and needs no pool. Its operands are as for Wide
    NarrowWarps,  // the same, for any strides
};

/** Whether a GPU's kernel needs its samples adjacent, in whole and aligned fours. */
constexpr bool needs_quads(Variant variant) {
    return variant == Variant::Wide || variant == Variant::Warps;
}

constexpr bool is_by_warps(Variant variant) {
    return variant == Variant::Warps || variant == Variant::NarrowWarps;
}

/** What a kernel runs on. */
struct Processor {
    bool is_gpu = false;
    int lanes = 4;       // floats in a vector, or in a GPU thread's widest load
    int registers = 16;  // of that size
};

constexpr Processor gpu_processor{true, 4, 16};

struct KernelShape {
    /** Entries that share their loads, and are stored whole. */
    Block tile;
    /** Samples that are summed side by side. */
    int strip = 1;
    /** Rows of tiles that a product interleaves, or columns in a chunk of dots. */
    int ways = 1;
    /** Rows whose sums a product holds at once. */
    int band_rows = 256;
    /** Above 1, a product's columns share 64-bit words, since a CPU runs out of loads before shifts. */
    int columns_per_word = 1;
    /** Steps of a row that a GPU's thread takes at once, so that their loads are in flight together. */
    int depth = 1;

    constexpr int column_bits() const {
        return columns_per_word == 1 ? 32 : 64 / columns_per_word;
    }
};

constexpr int largest_divisor(int number, int limit) {
    while (number % limit != 0) {
        limit--;
    }
    return limit;
}

/** The part of a block that a kernel keeps in registers. */
constexpr Block tile_of(Block block, Variant variant) {
    const int most_rows = variant == Variant::Lanes ? 32 : 4;
    return {largest_divisor(block.rows, most_rows), largest_divisor(block.columns, 16)};
}

constexpr int gpu_strip(Variant variant) {
    return variant == Variant::Lanes ? 1 : is_by_warps(variant) ? 128 : 32;
}

constexpr KernelShape product_shape(const Processor &processor, Variant variant, Block tile) {
    if (processor.is_gpu) {
        // 128 threads, and small bands, so that 512 rows at batch 256 still make 256 blocks. A panel
        // must serve more rows to repay its copy.
        const int tiles = variant == Variant::Lanes || is_by_warps(variant) ? 128
                          : variant == Variant::Staged                      ? 64
                                                                            : 16;
        return {tile, gpu_strip(variant), 1, tiles * tile.rows, 1, tile.columns == 1 ? 4 : 1};
    }
    const int band_rows = tile.rows == 1 || 256 % tile.rows == 0 ? 256 : 64 * tile.rows;
    if (variant == Variant::Lanes) {
        return {tile, 1, tile.rows == 1 ? 8 : 1, band_rows, tile.rows == 1 ? 2 : 1};
    }
    // Two FMA units of latency four need at least eight sums in flight.
    const bool has_spare_registers = processor.registers > 16;
    const int sums = has_spare_registers ? 16 : 12;
    int vectors = std::min(sums / tile.rows, 4);
    if (variant == Variant::Narrow) {
        vectors = has_spare_registers ? 2 : 1;
    }
    const int ways = std::clamp(sums / (vectors * tile.rows), 1, vectors == 4 ? 3 : 4);
    return {tile, vectors * processor.lanes, ways, band_rows, variant == Variant::Direct ? ways : 1};
}

constexpr KernelShape dots_shape(const Processor &processor, Variant variant, Block tile) {
    const Block rows{tile.rows, 1};
    if (processor.is_gpu) {
        // More than four sums of four lanes would spill from 64 registers.
        return {rows, gpu_strip(variant), 4 / tile.rows};
    }
    // A long strip spreads the cost of folding each sum's lanes, and a short one lets more columns stay in the cache.
    const int strip = variant == Variant::Slim ? processor.lanes : variant == Variant::Narrow ? 32 : 64;
    return {rows, strip,
            tile.rows == 1   ? 8
            : tile.rows == 4 ? processor.registers / 8
                             : 4,
            512 / tile.rows * tile.rows};
}

/** The fields of a chunk of dots: its first row, and then a column for each way. */
namespace chunk {
/** With one sample at a time, the columns are aligned to be one wide load. */
constexpr int first_column(const KernelShape &shape) {
    return shape.strip == 1 ? shape.ways : 1;
}
constexpr int fields(const KernelShape &shape) {
    return first_column(shape) + shape.ways;
}
}  // namespace chunk

/** How far a CPU's dots look ahead, and so how many chunks must follow the last task's. */
constexpr int chunks_ahead = 8;

/** The fields of a segment: some steps of `ways` rows of tiles, counted in units of `depth`. Packings and kernels
 * share them. */
namespace segment {
constexpr int first_step = 0;
constexpr int steps = 1;
/** On a CPU, for each way: the row of the band that takes the sum, and the one whose value it adds. */
constexpr int destination(int way) {
    return 2 + 2 * way;
}
constexpr int source(int way) {
    return 3 + 2 * way;
}
/** On a GPU: in the nth segment of a band, the segment that sums the nth row of tiles. */
constexpr int place = 2;
/** On a GPU: the row of tiles that the segment sums. */
constexpr int tile_row = 3;

constexpr int fields(const KernelShape &shape) {
    return destination(shape.ways);
}
/** The last of a band's segments, in which Variant::Direct ends each of its `rows`. */
template<typename Count>
Count finals(const KernelShape &shape, const Count &rows) {
    return (rows - 1) / (shape.tile.rows * shape.ways) + 1;
}
/** Past a band's own rows are a tile's worth of zeros, and then of rows that nobody reads. */
constexpr int zero_row(const KernelShape &shape) {
    return shape.band_rows;
}
constexpr int spare_row(const KernelShape &shape) {
    return shape.band_rows + shape.tile.rows;
}
}  // namespace segment

}  // namespace spillway::sparse

#endif
