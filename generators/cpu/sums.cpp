#include "cpu/sums.h"

namespace spillway::sparse::stages {

using Halide::Stage;

CpuSums::CpuSums(const ProductJob &job, const Expr &segments, Expr fills_strip)
    : w(job.w), shape(job.shape), lanes(job.processor.lanes), scratch(job.scratch), input(job.x.strides),
      whole(std::move(fills_strip)), last_column(job.x.features - 1 + shape.tile.columns) {
    const Operand &x = job.x;
    // Padding and the overhang of tiles point past the last input, at zeros. X itself may hold Inf.
    const Expr last = x.features - 1;
    const Expr in_batch = select(whole, sample, min(sample, x.batch - 1));
    loaded(sample, feature) = select(feature <= last, likely(x.at(in_batch, min(likely(feature), last))), 0.0F);
    panel(sample, feature) = loaded(sample, feature);

    // A row's first segment adds to the row of zeros, which spares clearing all the others.
    const RDom zeros(segment::zero_row(shape), shape.tile.rows, "zeros");
    visit = RDom({{0, shape.tile.rows}, {0, shape.ways}, {0, segments}}, "visit");
    Halide::LoopLevel each_segment;
    const Func partial = sum_segments("partial", each_segment);
    sums(sample, row, band) = Halide::undef<float>();
    sums(sample, zeros, band) = 0.0F;
    sums(sample, row_in(segment::destination(0), visit.y, visit.z, band) + visit.x, band) =
        sums(sample, row_in(segment::source(0), visit.y, visit.z, band) + visit.x, band) +
        partial(sample, visit.x, visit.y, visit.z, band);
    each_segment.set({sums, visit.z});
}

Func CpuSums::sum_segments(const std::string &name, const Halide::LoopLevel &each_segment) const {
    const SegmentWalk walk = walk_segment(w, shape, segment, band, way, row);
    const auto input_of = [&](const Expr &its_way) -> Expr {
        return panel(sample, unsafe_promise_clamped(walk.column(its_way), 0, last_column));
    };
    const bool gathers = shape.strip == 1 && shape.ways > 1;
    Func partial(name);
    partial(sample, row, way, segment, band) = 0.0F;
    partial(sample, row, way, segment, band) +=
        walk.value * (gathers ? lane_by_lane(way, shape.ways, input_of) : input_of(way));

    // Several rows at once keep both FMA units busy, and each vector of sums stays in a register.
    const RDom &step = walk.domain;
    partial.compute_at(each_segment).store_in(Halide::MemoryType::Register).bound_extent(sample, shape.strip);
    partial.bound(row, 0, shape.tile.rows).bound(way, 0, shape.ways).bound_extent(band, 1);
    partial.update().reorder(sample, row, way, step.x, step.y);
    // Given more than four columns at once, LLVM hoists their loads until it spills.
    partial.update().unroll(step.x, largest_divisor(shape.tile.columns, 4));
    for (Stage stage : {Stage(partial), partial.update()}) {
        if (shape.strip == 1) {
            stage.vectorize(gathers ? way : row);
        } else {
            stage.vectorize(sample, lanes, TailStrategy::RoundUp).unroll(sample).unroll(row).unroll(way);
        }
    }
    return partial;
}

Expr CpuSums::row_in(int field, const Expr &its_way, const Expr &its_segment, const Expr &its_band) const {
    return unsafe_promise_clamped(w.segments(field + its_way * 2, its_segment, its_band), 0, segment::spare_row(shape));
}

void CpuSums::schedule(const Halide::LoopLevel &each_task, const Halide::LoopLevel &each_band) {
    // A packed panel spreads over all of the cache's sets, where rows of X a power of two apart would share a few.
    panel.compute_at(each_task).store_in(scratch).bound_extent(sample, shape.strip);
    sums.compute_at(each_band).store_in(scratch).bound_extent(sample, shape.strip).bound_extent(band, 1);
    sums.update(1).reorder(sample, visit.x, visit.y, visit.z).unroll(visit.x).unroll(visit.y);
    if (shape.strip == 1) {
        const auto pack = [&](Stage stage) { stage.vectorize(feature, lanes, TailStrategy::RoundUp); };
        if (schedule_where(panel, input.features_adjacent, pack)) {
            pack(panel);
        }
        sums.update(0).unscheduled();
        return;
    }
    const Var lane("lane");
    const Var vector("vector");
    panel.split(sample, vector, lane, lanes, TailStrategy::RoundUp);
    loaded.bound_extent(sample, lanes);
    schedule_panel(panel, loaded, lane, vector, feature, input, whole);
    for (Stage stage : {sums.update(0), sums.update(1)}) {
        stage.vectorize(sample, lanes, TailStrategy::RoundUp).unroll(sample);
    }
}

}  // namespace spillway::sparse::stages
