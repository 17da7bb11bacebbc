#include "sparse/plan/costs.h"

#include <cmath>

#include <unistd.h>

#include "sparse/plan/scratch.h"
#include "sparse/windows/layout.h"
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

/** Zen 3 takes two turns over a permutation across a whole vector. Cores with AVX-512 are taken not to. */
bool permutes_in_halves() {
#ifdef __x86_64__
    return __builtin_cpu_is("amd") && !__builtin_cpu_supports("avx512f");
#else
    return false;
#endif
}

double real(int64_t count) {
    return static_cast<double>(count);
}

double group_columns(const Census &census) {
    return std::max(real(census.used_columns) / census.groups, 1.0);
}

double row_length(const Census &census) {
    return real(census.tiles) / real(std::max<int64_t>(census.used_tile_rows, 1));
}

/** Half of each row's last one is padding. */
double likely_chunks(const Work &work) {
    return real(work.census.tiles) / work.shape.ways + real(work.census.used_tile_rows) / 2;
}

}  // namespace

double first_cache_bytes() {
    return caches().first;
}

double miss_cycles(double bytes) {
    const auto missed = [&](double cache) { return std::max(0.0, 1 - cache / bytes); };
    return missed(caches().first) * second_cache_cycles + missed(caches().second) * far_cache_cycles;
}

int product_partition(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    // Slabs are cut for the widest strip, so that one packed copy serves every batch.
    const int strip = shape.has_short_columns() ? 4 * work.processor.lanes : shape.strip;
    // The rest of the cache is for the sums and the matrix, which stream through it.
    const double cached_columns = caches().first * 0.8125 / (strip * 4);
    // Shorter pieces would not repay loading and storing their sums.
    const double shortest_piece = 3400.0 / (strip * 4 * shape.tile.rows * shape.tile.columns);
    const double columns_per_piece = shortest_piece * group_columns(census) / std::max(row_length(census), 1.0);
    return static_cast<int>(std::min<double>(std::max(cached_columns, columns_per_piece), INT32_MAX));
}

int dots_partition(const Work &work) {
    // Chunks reach past their partition, and dY streams through the cache too. They are cut for the widest strip, so
    // that one packed copy serves every batch.
    return static_cast<int>(caches().first * 0.375 / (std::max(work.shape.strip, 64) * 4));
}

int most_task_bands(const KernelShape &shape, const Census &census) {
    if (!shape.has_slabs || !shape.has_panel) {
        return most_bands_per_task;
    }
    const double bands = real(std::max<int64_t>(divide_up(census.rows, shape.band_rows), 1));
    const double in_cache = caches().second / 4 / (shape.band_rows * shape.strip * 4);
    // Each task copies all of X, which takes as long as four entries for each column.
    const double to_repay_copy = bands * 32 * real(census.columns) / std::max(real(census.tiles), 1.0);
    const double tasks = std::max(std::round(bands / std::max({in_cache, to_repay_copy, 1.0})), 1.0);
    return static_cast<int>(std::min<double>(std::ceil(bands / tasks), most_bands_per_task));
}

double cpu_windows_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    // Where most lanes would idle, the packed copy would be many times the size of any other.
    if (row_length(census) < 0.01 * group_columns(census)) {
        return INFINITY;
    }
    const PackedSize packed = work.count_packed();
    constexpr int64_t most_bytes_per_entry = 32;
    const int bytes_per_step = shape.ways * (32 + windows::offset_bits(shape.ways)) / 8;
    if (packed.steps * bytes_per_step + packed.segments * segment::fields(shape) * 4 >
        most_bytes_per_entry * census.tiles + 4096) {
        return INFINITY;
    }
    const double passes = real(divide_up(work.batch, windows::samples));
    const double per_step = permutes_in_halves() ? 0.8 * passes + 1.8 * work.batch
                                                 : 2.2 * passes + work.batch * (0.5 + 0.5 * shape.window / shape.ways);
    // X is copied again for each band, unless all of it fits at once.
    const bool fits = census.columns <= windows::most_slab_columns && passes == 1;
    const double copied = real(census.columns * (fits ? 1 : divide_up(census.rows, shape.band_rows)) + census.rows);
    const double per_copy = work.layout == Layout::FeatureMajor && work.batch > 1 ? 1.6 : 2.0 / shape.ways;
    return real(packed.steps) * per_step + work.batch * (real(packed.segments) * 15 + copied * per_copy);
}

double cpu_in_place_cost(const Work &work) {
    const Census &census = work.census;
    const double vectors = real(work.shape.strip / work.processor.lanes);
    // One row's sums wait for each other, and X's rows may share the cache's sets.
    const double per_entry = 1.6 + vectors * (0.9 + 0.55 * miss_cycles(group_columns(census) * work.batch * 4));
    return real(work.strips()) * (real(census.tiles) * per_entry + real(census.rows) * (8 + 2 * vectors));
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
    const double of_widening = work.type == Type::Float32 || shape.has_wide_values ? 0 : 0.5 * tile.rows * tile.columns;
    const double per_tile = std::max(loads / loads_per_cycle, tile.rows * tile.columns * vectors / fmas_per_cycle) +
                            of_widening + tile.columns * vectors * miss_cycles(width * shape.strip * 4) / tile.rows;
    // A piece reads its fields, and loads and stores its sums.
    const double per_piece = 4 + tile.rows * vectors * 1.5;
    // Less than a vector of adjacent samples is copied a value at a time.
    const bool is_gathered = work.layout == Layout::FeatureMajor && work.batch < work.processor.lanes && work.batch > 1;
    const double per_copy = is_gathered ? shape.strip : vectors * copy_cycles;
    // Each task copies its slabs. A whole panel is copied once, but its partitions leave the cache between bands.
    const double bands = real(divide_up(census.rows, shape.band_rows));
    const double copies_of_x = shape.has_slabs ? std::ceil(bands / most_task_bands(shape, census))
                                               : 1.1 + (partitions > 1 ? bands * second_cache_cycles / copy_cycles : 0);
    // A direct kernel's stores overlap its sums.
    const double copied = real(census.rows) * (shape.is_direct ? 0.25 : 1) + real(census.columns) * copies_of_x;
    return real(work.strips()) * (real(census.tiles) * per_tile + pieces * per_piece + copied * per_copy);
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
    const double copied = real((shape.has_panel ? census.columns : 0) + (shape.is_direct ? 0 : census.rows));
    return real(work.strips()) * (likely_chunks(work) * per_chunk + copied * vectors * copy_cycles);
}

double dense_library_cost(const Processor &processor, int rows, int columns, int batch) {
    // It is near the peak, unless it waits for W.
    const double vectors = real(rows) * columns / processor.lanes;
    const double to_stream = real(rows) * columns * 4 > caches().second ? 0.4 : 0.07;
    return batch == 0 ? 0 : std::max(vectors * batch / (0.9 * fmas_per_cycle), real(rows) * columns * to_stream);
}

int threads_worth_using(double cycles, int threads) {
    // Handing work to another thread takes about a microsecond.
    constexpr double cycles_per_thread = 2500;
    return static_cast<int>(std::clamp<double>(cycles / cycles_per_thread, 1, threads));
}

}  // namespace spillway::sparse
