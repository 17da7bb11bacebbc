#include "sparse/plan/gpu_costs.h"

#include <cmath>

#include "sparse/pack/gpu_shape.h"
#include "sparse/pack/shares.h"
#include "sparse/plan/scratch.h"

namespace spillway::sparse {
namespace {

constexpr int sector_bytes = 32;
constexpr int shared_line_bytes = gpu::vector_banks * gpu::vector_bytes;
/** So that one can run while the other waits at a barrier. */
constexpr int64_t blocks_per_unit = 2;
/** For a block's threads to find their work, and to meet. */
constexpr double block_cycles = 300;

/** Of a product's panel, with its padding and its banks' conflicts, as the interpreter counts them. */
constexpr double turns_per_read = 1.3;

/** That aligning a patch's rows and columns may add to them. */
constexpr int rounding = 2 * gpu::most_lanes;

double counted(int64_t count) {
    return static_cast<double>(count);
}

/** Of one feature in a panel. */
int place_bytes(const KernelShape &shape) {
    return gpu::vectors(shape) * gpu::vector_bytes;
}

/** Of a product's sums and totals, and the zeros of its panel. */
int64_t bytes_beside_panel(const KernelShape &shape) {
    const int64_t rows = gpu::pieces(shape) * shape.tile.rows + gpu::total_rows(shape);
    return rows * shape.strip * int64_t{sizeof(float)} + shared_line_bytes + slot_slack;
}

int64_t bytes_beside_patch(const KernelShape &shape) {
    return int64_t{sizeof(float)} * gpu::block_threads * shape.ways + slot_slack;
}

/** A panel that is in the pool anyway should still stay in the cache. */
int panel_room(const Processor &processor) {
    return std::max(processor.shared_bytes, gpu_processor.shared_bytes);
}

/** That a load of one feature's strip touches. */
double strip_sectors(const Work &work) {
    return work.layout == Layout::FeatureMajor
               ? counted(divide_up(work.shape.strip * bytes_of(work.type), sector_bytes))
               : work.shape.strip;
}

/** Loading samples one by one moves the same bytes as loading vectors, in more instructions. */
double issue_factor(const KernelShape &shape) {
    return shape.strip > 1 && shape.loads == Loads::Singles ? 1.25 : 1;
}

/** To read or write a feature in a panel, of so many bytes in all. */
double panel_cycles(const Work &work, int64_t block_bytes) {
    const double bytes = place_bytes(work.shape);
    // A thread's vector is half a sector.
    return bytes / (block_bytes <= work.processor.shared_bytes ? shared_line_bytes : gpu::vector_bytes);
}

/** The same, to load it first. */
double staging_cycles(const Work &work, int64_t block_bytes) {
    return (counted(place_bytes(work.shape)) / sector_bytes + panel_cycles(work, block_bytes)) *
           issue_factor(work.shape);
}

double density(const Census &census) {
    return counted(census.tiles) / std::max(counted(census.rows) * counted(census.columns) / census.groups, 1.0);
}

/** In which so many rows are likely to have so many entries. */
int columns_with(const Census &census, int entries, int rows) {
    return static_cast<int>(
        std::min<double>(entries / (rows * std::max(density(census), 1e-9)), gpu::most_panel_columns));
}

/** Of a product's bands. */
int64_t slabs_in_all(const Work &work) {
    const int width = gpu_slab_columns(work.shape, work.census.columns, work.partition_columns);
    return divide_up(work.census.rows, work.band_height) * divide_up(work.census.columns, width);
}

int patch_width(const Work &work) {
    const int64_t widest = std::min(work.partition_columns, gpu::most_panel_columns);
    return static_cast<int>(std::clamp<int64_t>(work.census.columns, 1, widest));
}

int64_t patch_bytes(const Work &work) {
    const int64_t rows = std::min<int64_t>(work.band_height, work.census.rows);
    return (patch_width(work) + rows + rounding) * place_bytes(work.shape) + bytes_beside_patch(work.shape);
}

int64_t product_bytes(const Work &work) {
    const int64_t columns = gpu_slab_columns(work.shape, work.census.columns, work.partition_columns);
    return bytes_beside_panel(work.shape) + (work.shape.has_panel ? columns * place_bytes(work.shape) : 0);
}

}  // namespace

int gpu_product_partition(const Work &work) {
    const KernelShape &shape = work.shape;
    const int64_t fits = (panel_room(work.processor) - bytes_beside_panel(shape)) / place_bytes(shape);
    return std::max(static_cast<int>(fits), columns_with(work.census, gpu::pieces(shape), shape.band_rows));
}

int gpu_dots_partition(const Work &work) {
    const KernelShape &shape = work.shape;
    const auto places = static_cast<int>((panel_room(work.processor) - bytes_beside_patch(shape)) / place_bytes(shape));
    // With four chunks to a row, padding and copying cost about the same.
    const int width = std::clamp(columns_with(work.census, 4 * shape.ways, 1), 64, places * 2 / 3);
    return std::max(width, columns_with(work.census, gpu::block_threads / 2, places / 3)) / 32 * 32;
}

int64_t gpu_field_bytes(const Work &work) {
    return slabs_in_all(work) * gpu::block_warps * segment::fields(work.shape) * int64_t{sizeof(int32_t)};
}

int gpu_band_height(Kind kind, const Work &work) {
    const KernelShape &shape = work.shape;
    if (kind == Kind::Dots) {
        const int64_t room = (panel_room(work.processor) - bytes_beside_patch(shape)) / place_bytes(shape) - rounding;
        const int64_t rows = std::max(room - patch_width(work), room / 4);
        return shape.has_panel ? static_cast<int>(rows) / gpu::most_lanes * gpu::most_lanes : 0;
    }
    int64_t bands = std::max<int64_t>(blocks_per_unit * work.processor.units / work.strips(), 1);
    // A block with less than half a unit for each piece ends no sooner.
    bands = std::clamp<int64_t>(work.census.tiles / (gpu::pieces(shape) * shape.depth / 2), 1, bands);
    const int step = gpu::band_step(shape);
    return static_cast<int>(
        std::clamp<int64_t>(divide_up(work.census.rows, bands * step) * step, step, shape.band_rows));
}

int gpu_dots_parts(const Processor &processor, const KernelShape &shape, int64_t chunks, int batch) {
    const int64_t strips = divide_up(std::max(batch, 1), shape.strip);
    const int64_t patches = divide_up(chunks, gpu::block_threads);
    int64_t rounds = 1;
    while (rounds < strips && 4 * patches * divide_up(strips, 2 * rounds) >= 3 * blocks_per_unit * processor.units) {
        rounds *= 2;
    }
    return shape.has_panel ? static_cast<int>(divide_up(strips, rounds)) : 1;
}

double gpu_product_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const int64_t bytes = product_bytes(work);
    const double of_w = (shape.tile.rows * shape.tile.columns * 4 + shape.column_bits() / 8.0) / sector_bytes;
    // One sample of X stays in the nearest cache.
    const double in_place = shape.strip == 1 ? 0.25 : shape.tile.columns * strip_sectors(work) * issue_factor(shape);
    const double of_x = shape.has_panel ? turns_per_read * panel_cycles(work, bytes) : in_place;
    const int width = gpu_slab_columns(shape, census.columns, work.partition_columns);
    const double per_slab = block_cycles + (shape.has_panel ? width * staging_cycles(work, bytes) : 0);
    // The other multiprocessors wait for the block that has the longest row.
    const double tiles = counted(work.strips() * census.tiles + work.processor.units * census.longest_row);
    return tiles * (of_w + of_x) + counted(work.strips()) * counted(slabs_in_all(work)) * per_slab;
}

double gpu_dots_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    // Threads that take a chunk each read one sample together, so a batch-major row stays in the cache.
    const double per_load = shape.strip == 1 && work.layout == Layout::BatchMajor ? 0.5 : strip_sectors(work);
    const double loads = counted(work.strips()) * (shape.ways + shape.tile.rows);
    const double of_folding = shape.ways * shape.tile.rows * (shape.strip / 32.0);
    const double chunks = counted(work.census.tiles) / shape.ways + counted(work.census.used_tile_rows) / 2;
    // Few chunks leave most threads idle unless their sums are split.
    const double busy_chunks = std::max(chunks, 16384.0 / std::max(shape.strip, 4));
    return busy_chunks * (loads * per_load + of_folding) * issue_factor(shape);
}

double gpu_patches_cost(const Work &work) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const int width = patch_width(work);
    const double rows = counted(census.rows) * counted(divide_up(divide_up(census.columns, census.groups), width));
    // Half of a row's last chunk in each partition is padding.
    const double chunks = counted(census.tiles) / shape.ways + rows * -std::expm1(-density(census) * width) / 2;
    const double patches = std::max(std::ceil(chunks / gpu::block_threads), rows / work.band_height);
    const int64_t bytes = patch_bytes(work);
    const double per_patch = block_cycles + gpu::block_threads * (shape.ways + 1) * panel_cycles(work, bytes);
    return counted(work.strips()) * (patches * per_patch + (patches * width + rows) * staging_cycles(work, bytes));
}

Scratch gpu_product_scratch(const Work &work, int threads) {
    const int64_t bytes = product_bytes(work);
    return !work.shape.has_panel || bytes <= work.processor.sure_shared_bytes
               ? no_pool(work, threads)
               : Scratch{bytes, work.strips() * divide_up(work.census.rows, work.band_height)};
}

Scratch gpu_patches_scratch(const Work &work, int threads) {
    if (patch_bytes(work) <= work.processor.sure_shared_bytes) {
        return no_pool(work, threads);
    }
    const int64_t chunks = work.count_packed().dots / work.shape.ways;
    return {patch_bytes(work),
            chunks / gpu::block_threads * gpu_dots_parts(work.processor, work.shape, chunks, work.batch)};
}

bool gpu_dense_is_faster(double sparse_cycles, double density, int batch, Type type) {
    // An H100's, for each multiprocessor. Only the 16-bit types are taken to have tensor cores.
    constexpr double bytes_per_cycle = 13;
    const double products_per_cycle = type == Type::Float32 ? 100 : 1800;
    const auto element_bytes = static_cast<double>(bytes_of(type));
    const double unpacking = (density * (element_bytes + 1) + element_bytes) / bytes_per_cycle;
    return unpacking + std::max(element_bytes / bytes_per_cycle, batch / products_per_cycle) < sparse_cycles;
}

}  // namespace spillway::sparse
