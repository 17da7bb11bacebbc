#include "sparse/plan/costs.h"

#include <cmath>

#include <unistd.h>

#include "support/fork_safe_mutex.h"

namespace spillway::sparse {
namespace {

/** What a core of Zen 3 sustains in the products' inner loop, and its peak. */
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

const int caches_are_found = make_before_forks<caches>();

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

/** Loading a strip's samples one by one moves the same bytes as loading fours, in more instructions. */
double issue_factor(const KernelShape &shape) {
    return shape.strip > 1 && !shape.loads_quads && !shape.has_panel ? 1.25 : 1;
}

/** Half of each row's last one is padding. */
double likely_chunks(const Work &work) {
    return real(work.census.tiles) / work.shape.ways + real(work.census.used_tile_rows) / 2;
}

}  // namespace

int product_partition(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    // The rest of the cache is for the sums and the matrix, which stream through it.
    const double cached_columns = caches().first * 0.8125 / (shape.strip * 4);
    // Shorter pieces would not repay loading and storing their sums.
    const double shortest_piece = 3400.0 / (shape.strip * 4 * shape.tile.rows * shape.tile.columns);
    const double columns_per_piece = shortest_piece * group_columns(census) / std::max(row_length(census), 1.0);
    return static_cast<int>(std::min<double>(std::max(cached_columns, columns_per_piece), INT32_MAX));
}

int dots_partition(const Work &work) {
    // Chunks reach past their partition, and dY streams through the cache too.
    return static_cast<int>(caches().first * 0.375 / (work.shape.strip * 4));
}

double cpu_lanes_cost(const Work &work) {
    const Census &census = work.census;
    const Block tile = work.shape.tile;
    // A tile's values stream, from beyond the second cache if there are many. Single entries are gathered.
    const double streamed_bytes = real(census.tiles) * tile.rows * tile.columns * 4;
    const double per_value = streamed_bytes > 2 * caches().second ? 0.29 : 0.17;
    const double per_tile = tile.rows == 1 ? 0.85 : 0.5 + tile.rows * tile.columns * per_value;
    return work.batch *
           (real(census.tiles) * per_tile + real(census.rows) * (tile.rows == 1 ? 5 : 2) + real(census.columns) / 4);
}

double cpu_product_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const Block tile = shape.tile;
    const double vectors = real(shape.strip / work.processor.lanes);
    const double width = std::min<double>(work.partition_columns, group_columns(census));
    const double partitions = std::ceil(group_columns(census) / width);
    const double pieces = real(census.used_tile_rows) * partitions * -std::expm1(-row_length(census) / partitions);
    const double loads = 1 + tile.columns * (vectors + tile.rows);
    const double per_tile = std::max(loads / loads_per_cycle, tile.rows * tile.columns * vectors / fmas_per_cycle) +
                            tile.columns * vectors * miss_cycles(width * shape.strip * 4) / tile.rows;
    // A piece reads its fields, and loads and stores its sums.
    const double per_piece = 4 + tile.rows * vectors * 1.5;
    // A partial strip is copied a value at a time. A direct kernel's stores overlap its sums.
    const double per_copy =
        work.batch < shape.strip ? shape.strip : vectors * copy_cycles * (shape.is_direct ? 0.6 : 1);
    return real(work.strips()) *
           (real(census.tiles) * per_tile + pieces * per_piece + real(census.rows + census.columns) * per_copy);
}

double cpu_dots_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const int vectors = shape.strip / work.processor.lanes;
    const double chunk_span = shape.ways * group_columns(census) / std::max(row_length(census), 1.0);
    const double width = std::min(work.partition_columns + chunk_span, group_columns(census));
    const double per_vector =
        std::max((shape.ways + shape.tile.rows) / loads_per_cycle, shape.ways * shape.tile.rows / fmas_per_cycle) +
        shape.ways * miss_cycles(width * shape.strip * 4);
    // With no panel of dY, each chunk waits a little for its row. Then it folds each of its sums.
    const double per_chunk =
        vectors * (per_vector + (shape.is_direct ? 0.6 : 0)) + 4 + 1.5 * shape.ways * shape.tile.rows;
    const double copied = real(census.columns + (shape.is_direct ? 0 : census.rows));
    return real(work.strips()) * (likely_chunks(work) * per_chunk + copied * vectors * copy_cycles);
}

double gpu_product_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const double inputs = sectors(shape.strip, shape.has_panel ? Layout::FeatureMajor : work.layout);
    const double per_tile = 1 + shape.tile.columns * (inputs + std::ceil(shape.tile.rows / 4.0));
    const double panels =
        shape.has_panel ? real(divide_up(census.rows, shape.band_rows) * census.columns) * 2 * inputs : 0;
    return real(work.strips()) * (real(census.tiles) * per_tile + panels) * issue_factor(shape);
}

double gpu_dots_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    // Threads that take a chunk each read one sample together, so a batch-major row stays in the cache.
    const double per_load =
        shape.strip == 1 && work.layout == Layout::BatchMajor ? 0.5 : sectors(shape.strip, work.layout);
    const double loads = real(work.strips()) * (shape.ways + shape.tile.rows);
    const double of_folding = shape.ways * shape.tile.rows * (shape.strip / 32.0);
    // Few chunks leave most threads idle unless their sums are split.
    const double busy_chunks = std::max(likely_chunks(work), 16384.0 / std::max(shape.strip, 4));
    return busy_chunks * (loads * per_load + of_folding) * issue_factor(shape);
}

int threads_worth_using(double cycles, int threads) {
    // Handing work to another thread takes about a microsecond.
    constexpr double cycles_per_thread = 2500;
    return static_cast<int>(std::clamp<double>(cycles / cycles_per_thread, 1, threads));
}

}  // namespace spillway::sparse
