// A CPU's product (SpMM) for a feature-major result, at a batch of at least one strip. A row's sums are then already in
// the result's order, so the segment that finishes a row stores it directly. That saves the separate stage of
// product.cpp, and overlaps the stores with the next segment's sums.

#include "cpu/sums.h"

namespace spillway::sparse::stages {

void direct_cpu_product(const ProductJob &job, const Func &output) {
    const PackedMatrix &w = job.w;
    const Operand &x = job.x;
    const KernelShape &shape = job.shape;
    const Expr &rows = job.rows;
    const Expr &band_height = job.band_height;
    const Expr finals = segment::finals(shape, band_height);
    const Expr early = w.segments_per_band - finals;
    CpuSums band_sums(job, early);
    Halide::LoopLevel each_segment;
    const Func last = band_sums.sum_segments("last", each_segment);

    RDom store({{0, shape.strip},
                {0, shape.tile.rows},
                {0, shape.ways},
                {0, finals},
                {0, w.bands},
                {0, (x.batch - 1) / shape.strip + 1}},
               "store");
    const Halide::RVar in_strip = store[0];
    const Halide::RVar in_tile = store[1];
    const Halide::RVar way = store[2];
    const Expr its_segment = early + store[3];
    const Halide::RVar each_band = store[4];
    // Halide's bounds overlook the guard on a last task with fewer bands.
    const Expr band = min(each_band, w.bands - 1);
    const Halide::RVar strip = store[5];
    // Samples that repeat store the same bits again.
    const Expr sample = unsafe_promise_clamped(band_sums.sample_at(in_strip, strip), 0, x.batch - 1);
    const Expr in_band = band_sums.row_in(segment::destination(0), way, its_segment, band) + in_tile;
    store.where(in_band < min(band_height, rows - band * band_height));
    const Expr row = unsafe_promise_clamped(band * band_height + in_band, 0, rows - 1);
    const Expr earlier =
        band_sums.sums(in_strip, band_sums.row_in(segment::source(0), way, its_segment, band) + in_tile, band, strip);
    // Or LLVM would add the bias first in some of a strip's vectors, and a sample's bits would depend on its place.
    const Expr sum = Halide::Internal::Call::make(Halide::Float(32), Halide::Internal::Call::strict_add,
                                                  {earlier, last(in_strip, in_tile, way, its_segment, 0, band, strip)},
                                                  Halide::Internal::Call::PureIntrinsic);
    const Expr value = job.finish(sum, sample, row);

    Func result = output;
    result(Var("sample"), Var("feature")) = Halide::undef(value.type());
    result(sample, row) = value;

    const Halide::RVar bands("bands");
    const Halide::RVar task("task");
    // No two ways have the same row, which Halide can't know.
    result.update()
        .allow_race_conditions()
        .vectorize(in_strip, job.processor.lanes)
        .unroll(in_strip)
        .unroll(in_tile)
        .unroll(way)
        .split(each_band, bands, each_band, job.bands_per_task, TailStrategy::GuardWithIf)
        .fuse(bands, strip, task)
        .parallel(task)
        .never_partition_all();
    each_segment.set({result, store[3]});
    band_sums.schedule({result, task}, {result, each_band});
    result.output_buffer().dim(0).set_stride(1);
}

}  // namespace spillway::sparse::stages
