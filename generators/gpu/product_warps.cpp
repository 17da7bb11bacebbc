// A warp takes one strip through one row of tiles, and stores its sums straight from registers.

#include "product.h"

namespace spillway::sparse::stages {
namespace {

constexpr int quad_lanes = gpu_processor.lanes;
constexpr int warps_per_block = 4;

/** What a thread works on. */
struct Share {
    Expr first_sample;
    Expr segment;
    Expr band;
};

/** The grid has one axis, since CUDA's others end at 65535 blocks. Segments come longest first, so the warps of a
 * block end together. */
class WarpGrid {
public:
    WarpGrid(const Expr &batch, Expr band_count, const KernelShape &shape)
        : strip(shape.strip), blocks_per_band(shape.band_rows / shape.tile.rows / warps_per_block),
          strips((batch - 1) / strip + 1), bands(std::move(band_count)) {}

    Expr blocks() const {
        return strips * blocks_per_band * bands;
    }

    Share share_of(const Expr &thread, const Expr &warp, const Expr &block) const {
        return {block % strips * strip + thread * quad_lanes, block / strips % blocks_per_band * warps_per_block + warp,
                clamp(block / strips / blocks_per_band, 0, bands - 1)};
    }

private:
    int strip;
    int blocks_per_band;
    Expr strips;
    Expr bands;
};

}  // namespace

void warp_gpu_product(const ProductJob &job, const Func &output) {
    const PackedMatrix &w = job.w;
    const Operand &x = job.x;
    const KernelShape &shape = job.shape;
    const Expr &rows = job.rows;
    const bool is_wide = shape.loads_quads;
    const WarpGrid grid(x.batch, w.bands, shape);
    const Var lane("lane");
    const Var row("row");
    const Var thread("thread");
    const Var warp("warp");
    const Var block("block");
    const Share summed = grid.share_of(thread, warp, block);
    const SegmentWalk walk = walk_segment(w, shape, summed.segment, summed.band, 0, row);
    const Expr column = walk.column(0);
    const Expr input = x.at(x.within_batch(summed.first_sample, lane, is_wide), min(column, x.features - 1));
    Func partial("partial");
    partial(lane, row, thread, warp, block) = 0.0F;
    partial(lane, row, thread, warp, block) += walk.value * select(column < x.features, input, 0.0F);

    const RDom store({{0, quad_lanes},
                      {0, shape.tile.rows},
                      {0, shape.strip / quad_lanes},
                      {0, warps_per_block},
                      {0, grid.blocks()}},
                     "store");
    const Share stored = grid.share_of(store[2], store[3], store[4]);
    const Expr its_row = stored.band * shape.band_rows +
                         w.segments(segment::tile_row, stored.segment, stored.band) * shape.tile.rows + store[1];
    const Expr exists = stored.first_sample + (is_wide ? Expr(0) : store[0]) < x.batch && its_row < rows;
    const Expr in_range = unsafe_promise_clamped(min(its_row, rows - 1), 0, rows - 1);
    const Expr sample = unsafe_promise_clamped(x.within_batch(stored.first_sample, store[0], is_wide), 0, x.batch - 1);
    const Expr value = job.finish(partial(store[0], store[1], store[2], store[3], store[4]), sample, in_range);
    Func result = output;
    result(Var("sample"), Var("feature")) = Halide::undef(value.type());
    result(sample, in_range) = select(exists, value, Halide::undef(value.type()));

    // No two segments have the same row, which Halide can't know.
    Halide::Stage stores = result.update().allow_race_conditions();
    stores.unroll(store[1]).gpu_threads(store[2], store[3]).gpu_blocks(store[4]).never_partition_all();
    if (is_wide) {
        stores.vectorize(store[0]);
        require_quads(result.output_buffer());
    } else {
        stores.unroll(store[0]);
    }
    partial.compute_at(result, store[2]).store_in(Halide::MemoryType::Register).vectorize(lane).unroll(row);
    partial.update().reorder(lane, row, walk.domain.x, walk.domain.y).vectorize(lane).unroll(row).unroll(walk.domain.x);
}

}  // namespace spillway::sparse::stages
