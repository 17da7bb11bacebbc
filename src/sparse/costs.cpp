#include "sparse/costs.h"

#include <cmath>

#include <unistd.h>

namespace spillway::sparse {
namespace {

constexpr double loads_per_cycle = 1.65;
constexpr double fmas_per_cycle = 2;
/** Cycles for a vector from the second cache, and from beyond it, over one from the first. */
constexpr double second_cache_cycles = 0.55;
constexpr double far_cache_cycles = 1.5;
/** To copy a vector between a panel and a tensor. */
constexpr double copy_cycles = 4;

struct Caches {
    double first;
    double second;
};

const Caches &caches() {
    const auto bytes = [](int name, double unknown) {
        const long size = sysconf(name);
        return size > 0 ? static_cast<double>(size) : unknown;
    };
    static const Caches found{bytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10), bytes(_SC_LEVEL2_CACHE_SIZE, 512 << 10)};
    return found;
}

double real(int64_t count) {
    return static_cast<double>(count);
}

/** The extra cycles of a vector that is loaded at random from this many bytes. */
double miss_cycles(double bytes) {
    const auto missed = [&](double cache) { return std::max(0.0, 1 - cache / bytes); };
    return missed(caches().first) * second_cache_cycles + missed(caches().second) * far_cache_cycles;
}

double group_columns(const Census &census) {
    return std::max(real(census.used_columns) / census.groups, 1.0);
}

double row_length(const Census &census) {
    return real(census.tiles) / real(std::max<int64_t>(census.used_tile_rows, 1));
}

/** Of the sectors that a warp's load of `samples` floats touches. */
double sectors(int samples, Layout layout) {
    return layout == Layout::FeatureMajor ? std::ceil(samples / 8.0) : samples;
}

/** Scalar loads move the same bytes as wide ones, in more instructions. */
double issue_factor(Variant variant) {
    return variant == Variant::Narrow || variant == Variant::NarrowWarps ? 1.25 : 1;
}

double gpu_product_cost(const Tuning &tuning, const Census &census, int batch, Layout layout) {
    const KernelShape &shape = tuning.shape;
    const bool is_staged = tuning.variant == Variant::Staged;
    const double inputs = sectors(shape.strip, is_staged ? Layout::FeatureMajor : layout);
    const double per_tile = 1 + shape.tile.columns * (inputs + std::ceil(shape.tile.rows / 4.0));
    const double panels = is_staged ? real(divide_up(census.rows, shape.band_rows) * census.columns) * 2 * inputs : 0;
    return real(divide_up(batch, shape.strip)) * (real(census.tiles) * per_tile + panels) *
           issue_factor(tuning.variant);
}

double gpu_dots_cost(const Tuning &tuning, const Census &census, int batch, Layout layout) {
    const KernelShape &shape = tuning.shape;
    const double chunks = real(census.tiles) / shape.ways + real(census.used_tile_rows) / 2;
    // Threads that take a chunk each read one sample together, so a batch-major row stays in the cache.
    const double per_load =
        tuning.variant == Variant::Lanes && layout == Layout::BatchMajor ? 0.5 : sectors(shape.strip, layout);
    const double loads = real(divide_up(batch, shape.strip)) * (shape.ways + shape.tile.rows);
    const double of_folding = shape.ways * shape.tile.rows * (shape.strip / 32.0);
    // Few chunks leave most threads idle unless their sums are split.
    const double busy_chunks = std::max(chunks, 16384.0 / std::max(shape.strip, 4));
    return busy_chunks * (loads * per_load + of_folding) * issue_factor(tuning.variant);
}

}  // namespace

int product_partition(const Census &census, const KernelShape &shape) {
    // The rest of the cache is for the sums and the matrix, which stream through it.
    const double cached_columns = caches().first * 0.8125 / (shape.strip * 4);
    // Shorter pieces would not repay loading and storing their sums.
    const double shortest_piece = 3400.0 / (shape.strip * 4 * shape.tile.rows * shape.tile.columns);
    const double columns_per_piece = shortest_piece * group_columns(census) / std::max(row_length(census), 1.0);
    return static_cast<int>(std::min<double>(std::max(cached_columns, columns_per_piece), INT32_MAX));
}

int dots_partition(const KernelShape &shape) {
    // Chunks reach past their partition, and dY streams through the cache too.
    return static_cast<int>(caches().first * 0.375 / (shape.strip * 4));
}

double product_cost(const Processor &processor, const Tuning &tuning, const Census &census, int batch, Layout layout) {
    if (processor.is_gpu) {
        return gpu_product_cost(tuning, census, batch, layout);
    }
    const KernelShape &shape = tuning.shape;
    const Block tile = shape.tile;
    const double strips = real(divide_up(batch, shape.strip));
    if (shape.strip == 1) {
        const double streamed_bytes = real(census.tiles) * tile.rows * tile.columns * 4;
        const double per_value = streamed_bytes > 2 * caches().second ? 0.29 : 0.17;
        const double per_tile = tile.rows == 1 ? 0.85 : 0.5 + tile.rows * tile.columns * per_value;
        return strips * (real(census.tiles) * per_tile + real(census.rows) * (tile.rows == 1 ? 5 : 2) +
                         real(census.columns) / 4);
    }
    const double vectors = real(shape.strip / processor.lanes);
    const double width = std::min<double>(tuning.partition_columns, group_columns(census));
    const double partitions = std::ceil(group_columns(census) / width);
    const double pieces = real(census.used_tile_rows) * partitions * -std::expm1(-row_length(census) / partitions);
    const double loads = 1 + tile.columns * (vectors + tile.rows);
    const double per_tile = std::max(loads / loads_per_cycle, tile.rows * tile.columns * vectors / fmas_per_cycle) +
                            tile.columns * vectors * miss_cycles(width * shape.strip * 4) / tile.rows;
    const double per_piece = 4 + tile.rows * vectors * 1.5;
    const double per_copy =
        batch < shape.strip ? shape.strip : vectors * copy_cycles * (tuning.variant == Variant::Direct ? 0.6 : 1);
    return strips *
           (real(census.tiles) * per_tile + pieces * per_piece + real(census.rows + census.columns) * per_copy);
}

double dots_cost(const Processor &processor, const Tuning &tuning, const Census &census, int batch, Layout layout) {
    if (processor.is_gpu) {
        return gpu_dots_cost(tuning, census, batch, layout);
    }
    const KernelShape &shape = tuning.shape;
    const int vectors = shape.strip / processor.lanes;
    const double chunks = real(census.tiles) / shape.ways + real(census.used_tile_rows) / 2;
    const double chunk_span = shape.ways * group_columns(census) / std::max(row_length(census), 1.0);
    const double width = std::min(tuning.partition_columns + chunk_span, group_columns(census));
    const double per_vector =
        std::max((shape.ways + shape.tile.rows) / loads_per_cycle, shape.ways * shape.tile.rows / fmas_per_cycle) +
        shape.ways * miss_cycles(width * shape.strip * 4);
    // With no panel of dY, each chunk waits a little for its row.
    const bool is_direct = tuning.variant == Variant::Direct;
    const double per_chunk = vectors * (per_vector + (is_direct ? 0.6 : 0)) + 4 + 1.5 * shape.ways * shape.tile.rows;
    const double copied = real(census.columns + (is_direct ? 0 : census.rows));
    return real(divide_up(batch, shape.strip)) * (chunks * per_chunk + copied * vectors * copy_cycles);
}

}  // namespace spillway::sparse
