#ifndef SPILLWAY_SPARSE_PACK_SHAPE_H
#define SPILLWAY_SPARSE_PACK_SHAPE_H

/** \file
 * The sizes that a kernel is compiled for, and that W must be packed to match. The layer has two kinds of kernel. A
 * *product* is an SpMM: W times a dense batch for the forward pass, or W's transpose for gradA. *Dots* is an SDDMM: one
 * dot product over the batch for each nonzero of W, for gradW. All of them use these terms:
 *
 * - An *entry* is a stored nonzero of W. A *tile* is a small dense block of entries, and is usually 1x1.
 * - A *strip* is a block of consecutive samples of the batch, which are summed side by side in vectors.
 * - A *panel* is a strip of an operand, copied to scratch so that each feature's samples are adjacent.
 * - A *band* is a row block of W, whose sums are held together.
 * - A *partition* is a column block of W, narrow enough that its inputs stay in the nearest cache.
 * - A *slab* is the columns whose inputs are copied to a panel at once: one partition, or all of them.
 * - A *way* is one of several independent sums that the inner loop interleaves, to hide the latency of each.
 */

#include <algorithm>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

/** What a kernel runs on. */
struct Processor {
    bool is_gpu = false;
    int lanes = 4;       // floats in a vector, or in a GPU thread's widest load
    int registers = 16;  // of that size
    /** Whether cpu/tuning.h or gpu/wide_accesses.h will see the code, which they can't in a user's pipeline. */
    bool is_tuned = false;
    /** For a GPU, the number of its multiprocessors, and the shared memory that each of two blocks on one can have. */
    int units = 0;
    int shared_bytes = 0;
    /** As much of that as every device that a call can name is known to have. */
    int sure_shared_bytes = 0;
};

/** For a GPU that we know nothing of. OpenCL promises 32 KB, of which its drivers keep a few bytes. */
constexpr Processor gpu_processor{true, 4, 16, false, 132, (48 << 10) - 64, (32 << 10) - 64};

/** How a GPU's kernel reads and writes activations: a value at a time, with any strides, or in whole and aligned
 * vectors of adjacent samples or features. */
enum class Loads { Singles, Samples, Features };

constexpr int line_floats = 16;

/** The rows in a band, for a CPU's product on single entries. */
constexpr int slab_band_rows = 256;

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
    /** Steps of a row that a GPU's thread takes at once, so that their loads are in flight together. For a
     * CPU's dots, the chunks that are folded together, so that their sums fill a vector. */
    int depth = 1;
    Loads loads = Loads::Singles;
    /** Whether X is copied to scratch, a strip at a time. */
    bool has_panel = false;
    /** Whether a CPU uses a feature-major Y or dY where it lies. A product's rows then end in segment::finals. */
    bool is_direct = false;
    /** Whether a product's segments go by slab, and count their columns from its first. */
    bool has_slabs = false;
    /** If it is not 0, each step of a product reads only so many adjacent columns. */
    int window = 0;
    /** Whether W's values are rounded to a 16-bit type but stored as float32, which spares widening each. */
    bool has_wide_values = false;
    /** The number of samples in a GPU thread's vector. */
    int lanes = 4;
    /** Whether a GPU's columns are 16 bits, two to a word of 32. */
    bool has_column_pairs = false;

    constexpr int column_bits() const {
        return has_short_columns() || has_column_pairs ? 16 : columns_per_word == 1 ? 32 : 64 / columns_per_word;
    }

    constexpr bool has_short_columns() const {
        return has_slabs && window == 0;
    }
};

constexpr int values_per_step(const KernelShape &shape) {
    return shape.ways * shape.tile.rows * shape.tile.columns;
}

constexpr int largest_divisor(int number, int limit) {
    while (number % limit != 0) {
        limit--;
    }
    return limit;
}

constexpr int64_t divide_up(int64_t number, int64_t divisor) {
    return (number + divisor - 1) / divisor;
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

/** The last of a CPU's equal tasks runs past the last chunk, by fewer units of `depth` chunks than there are tasks. */
constexpr int most_dots_tasks = 256;

/** How far a CPU's dots look ahead, and so how many chunks must follow the last task's. */
constexpr int chunks_ahead = 8;

/** The fields of a segment: some steps of `ways` rows of tiles, counted in units of `depth`. Packings and kernels
 * share them. */
namespace segment {
constexpr int first_step = 0;
constexpr int steps = 1;
/** For each way, on a CPU: the row of the band that takes the sum, and the one whose value it adds. shares.h has their
 * meaning on a GPU. */
constexpr int destination(int way) {
    return 2 + 2 * way;
}
constexpr int source(int way) {
    return 3 + 2 * way;
}

constexpr int fields(const KernelShape &shape) {
    return destination(shape.ways);
}
/** The last of a band's segments, in which a direct kernel ends each of its `rows`. */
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
