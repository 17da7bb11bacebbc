#include "sparse/plan/scratch.h"

#include "sparse/pack/segments.h"
#include "sparse/plan/costs.h"

namespace spillway::sparse {
namespace {

constexpr int64_t float_bytes = sizeof(float);
/** For aligning a slot and its slices. */
constexpr int64_t slot_slack = 1024;
/** A panel has a cache line's worth of features before its first, and a tile's overhang after its last. */
constexpr int64_t panel_overhang = 32;

}  // namespace

Scratch gpu_product_scratch(const Work &work, int /*threads*/) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const int64_t rows =
        shape.band_rows + 2 * shape.tile.rows + (shape.has_panel ? census.columns + panel_overhang : 0);
    return {float_bytes * rows * shape.strip + slot_slack,
            work.strips() * divide_up(census.rows, band_height(shape, census.rows))};
}

Scratch cpu_product_scratch(const Work &work, int threads) {
    const KernelShape &shape = work.shape;
    const Scratch for_each_band = gpu_product_scratch(work, threads);
    const int64_t more_bands = shape.has_slabs ? most_task_bands(shape, work.census) - 1 : 0;
    return {for_each_band.slot_bytes + more_bands * float_bytes * (shape.band_rows + 2) * shape.strip,
            std::min<int64_t>(for_each_band.slots, threads)};
}

Scratch cpu_dots_scratch(const Work &work, int threads) {
    const int64_t features = (work.shape.is_direct ? 0 : work.census.rows) + work.census.columns + 2 * panel_overhang;
    return {float_bytes * features * work.shape.strip + slot_slack, threads};
}

Scratch gpu_dots_scratch(const Work &work, int /*threads*/) {
    constexpr int64_t block_threads = 128;
    const int64_t most_chunks = work.census.tiles / work.shape.ways + work.census.used_tile_rows;
    const int64_t threads_per_chunk = work.shape.strip / gpu_processor.lanes;
    return {float_bytes * block_threads * values_per_step(work.shape) + slot_slack,
            divide_up(most_chunks * threads_per_chunk, block_threads)};
}

Scratch no_pool(const Work & /*work*/, int /*threads*/) {
    return {slot_slack, 0};
}

}  // namespace spillway::sparse
