#include "sums_cpu.h"

namespace spillway::sparse::stages {

Func direct_cpu_product(const PackedMatrix &w, const Operand &x, const Expr &rows, const Expr &band_height,
                        const std::function<Expr(const Expr &sum, const Expr &row)> &finish, const Processor &processor,
                        const KernelShape &shape, const Expr &bands_per_task) {
    const Expr finals = segment::finals(shape, band_height);
    const Expr early = w.segments_per_band - finals;
    CpuSums band_sums(w, x, early, Halide::Internal::const_true(), processor.lanes, shape);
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
    // The last strip overlaps the one before, and stores the same bits again.
    const Expr sample = min(strip * shape.strip, x.batch - shape.strip) + in_strip;
    const Expr in_band = band_sums.row_in(segment::destination(0), way, its_segment, band) + in_tile;
    store.where(in_band < min(band_height, rows - band * band_height));
    const Expr row = unsafe_promise_clamped(band * band_height + in_band, 0, rows - 1);
    const Expr earlier =
        band_sums.sums(sample, band_sums.row_in(segment::source(0), way, its_segment, band) + in_tile, band);
    const Expr value = finish(earlier + last(sample, in_tile, way, its_segment, band), row);

    Func result("y");
    result(Var("sample"), Var("feature")) = Halide::undef(value.type());
    result(sample, row) = value;

    const Halide::RVar bands("bands");
    const Halide::RVar task("task");
    // No two ways have the same row, which Halide can't know.
    result.update()
        .allow_race_conditions()
        .vectorize(in_strip, processor.lanes)
        .unroll(in_strip)
        .unroll(in_tile)
        .unroll(way)
        .split(each_band, bands, each_band, bands_per_task, TailStrategy::GuardWithIf)
        .fuse(bands, strip, task)
        .parallel(task)
        .never_partition_all();
    each_segment.set({result, store[3]});
    band_sums.schedule({result, task}, {result, each_band});
    return result;
}

}  // namespace spillway::sparse::stages
