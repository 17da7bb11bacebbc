#include "sparse/plan/scratch.h"

#include "sparse/pack/segments.h"
#include "sparse/plan/costs.h"

namespace spillway::sparse {
namespace {

constexpr int64_t float_bytes = sizeof(float);
/** A panel has a cache line's worth of features before its first, and a tile's overhang after its last. */
constexpr int64_t panel_overhang = 32;

}  // namespace

Scratch cpu_product_scratch(const Work &work, int threads) {
    const KernelShape &shape = work.shape;
    const Census &census = work.census;
    const int64_t more_bands = shape.has_slabs ? most_task_bands(shape, census) - 1 : 0;
    const int64_t rows = shape.band_rows + 2 * shape.tile.rows + more_bands * (shape.band_rows + 2) +
                         (shape.has_panel ? census.columns + panel_overhang : 0);
    const int64_t tasks = work.strips() * divide_up(census.rows, band_height(shape, census.rows));
    return {float_bytes * rows * shape.strip + slot_slack, std::min<int64_t>(tasks, threads)};
}

Scratch cpu_dots_scratch(const Work &work, int threads) {
    const int64_t features = (work.shape.is_direct ? 0 : work.census.rows) + work.census.columns + 2 * panel_overhang;
    return {float_bytes * features * work.shape.strip + slot_slack, threads};
}

Scratch no_pool(const Work & /*work*/, int /*threads*/) {
    return {slot_slack, 0};
}

}  // namespace spillway::sparse
