#include "cpu/sums.h"

namespace spillway::sparse::stages {

using Halide::Stage;

CpuSums::CpuSums(const ProductJob &job, const Expr &segments)
    : places{job.processor.lanes, job.shape.strip, job.x.batch}, w(job.w), x(job.x), shape(job.shape),
      scratch(job.scratch) {
    const Expr width = shape.has_slabs ? job.slab_columns : x.features;
    slabs = shape.has_slabs ? (x.features - 1) / width + 1 : 1;
    // Padding and the overhang of tiles point past the last input, at zeros. X itself may hold Inf.
    if (shape.strip == 1) {
        const Expr last = x.features - 1;
        sample_copy(feature, strip) = select(feature <= last, likely(x.at(strip, min(likely(feature), last))), 0.0F);
    } else if (shape.has_panel) {
        const Expr first = shape.has_slabs ? slab * width : 0;
        panel.emplace("x", x, job.processor, shape.strip,
                      Panel::Features{slab, first, min(width, x.features - first), width, min(width, x.features),
                                      shape.tile.columns},
                      Panel::Repeats::Kept);
    }

    // A row's first segment adds to the row of zeros, which spares clearing all the others.
    const RDom zeros(segment::zero_row(shape), shape.tile.rows, "zeros");
    visit = RDom({{0, shape.tile.rows}, {0, shape.ways}, {0, segments / slabs}, {0, slabs}}, "visit");
    const Expr its_segment = unsafe_promise_clamped(visit.w * (segments / slabs) + visit.z, 0, w.segments_per_band - 1);
    Halide::LoopLevel each_segment;
    const Func partial = sum_segments("partial", each_segment);
    sums(place, row, band, strip) = Halide::undef<float>();
    sums(place, zeros, band, strip) = 0.0F;
    sums(place, row_in(segment::destination(0), visit.y, its_segment, band) + visit.x, band, strip) =
        sums(place, row_in(segment::source(0), visit.y, its_segment, band) + visit.x, band, strip) +
        partial(place, visit.x, visit.y, its_segment, visit.w, band, strip);
    each_segment.set({sums, visit.z});
}

Expr CpuSums::sample_at(const Expr &its_place, const Expr &its_strip) const {
    // In place, the whole strip moves back, so that its vectors share an address.
    return panel ? places.sample_at(its_place, its_strip)
                 : min(its_strip * shape.strip, x.batch - shape.strip) + its_place;
}

Expr CpuSums::input_at(const Expr &column) const {
    if (shape.strip == 1) {
        return sample_copy(unsafe_promise_clamped(column, 0, x.features - 1 + shape.tile.columns), strip);
    }
    // A kernel with no panel has one way, and so no padding.
    return panel ? (*panel)(place, column, slab, strip) : x.at(sample_at(place, strip), column);
}

Expr CpuSums::value_at(const Expr &position) const {
    if (!w.unpacked.defined()) {
        return w.values(position);
    }
    const Expr first_segment = unsafe_promise_clamped(slab * (w.segments_per_band / slabs), 0, w.segments_per_band - 1);
    const Expr first = w.segments(segment::first_step, first_segment, band) * shape.ways;
    return w.unpacked(unsafe_promise_clamped(position - first, 0, w.unpacked_size - 1), slab, band);
}

Func CpuSums::sum_segments(const std::string &name, const Halide::LoopLevel &each_segment) const {
    const SegmentWalk walk = walk_segment(w, shape, segment, band, way, row);
    const auto input_of = [&](const Expr &its_way) { return input_at(walk.column(its_way)); };
    const bool gathers = shape.strip == 1 && shape.ways > 1;
    Func partial(name);
    partial(place, row, way, segment, slab, band, strip) = 0.0F;
    partial(place, row, way, segment, slab, band, strip) +=
        value_at(walk.position) * (gathers ? lane_by_lane(way, shape.ways, input_of) : input_of(way));

    // Several rows at once keep both FMA units busy, and each vector of sums stays in a register.
    const RDom &step = walk.domain;
    partial.compute_at(each_segment).store_in(Halide::MemoryType::Register).bound(place, 0, shape.strip);
    partial.bound(row, 0, shape.tile.rows).bound(way, 0, shape.ways);
    for (const Var &each : {segment, slab, band, strip}) {
        partial.bound_extent(each, 1);
    }
    partial.update().reorder(place, row, way, step.x, step.y);
    // Given more than four columns at once, LLVM hoists their loads until it spills.
    partial.update().unroll(step.x, largest_divisor(shape.tile.columns, 4));
    for (Stage stage : {Stage(partial), partial.update()}) {
        if (shape.strip == 1) {
            stage.vectorize(gathers ? way : row);
        } else {
            stage.vectorize(place, places.lanes, TailStrategy::RoundUp).unroll(place).unroll(row).unroll(way);
        }
    }
    return partial;
}

Expr CpuSums::row_in(int field, const Expr &its_way, const Expr &its_segment, const Expr &its_band) const {
    return unsafe_promise_clamped(w.segments(field + its_way * 2, its_segment, its_band), 0, segment::spare_row(shape));
}

void CpuSums::schedule(const Halide::LoopLevel &each_task, const Halide::LoopLevel &each_band) {
    sums.compute_at(shape.has_slabs ? each_task : each_band).store_in(scratch);
    sums.bound(place, 0, shape.strip).bound(row, 0, segment::spare_row(shape) + shape.tile.rows).bound_extent(strip, 1);
    if (!shape.has_slabs) {
        sums.bound_extent(band, 1);
    }
    sums.update(1).reorder(place, visit.x, visit.y, visit.z, band, visit.w).unroll(visit.x).unroll(visit.y);
    if (shape.strip == 1) {
        sample_copy.compute_at(each_task).store_in(scratch).bound_extent(strip, 1);
        const auto pack = [&](Stage stage) { stage.vectorize(feature, places.lanes, TailStrategy::RoundUp); };
        if (schedule_where(sample_copy, x.strides.features_adjacent, pack)) {
            pack(sample_copy);
        }
        sums.update(0).unscheduled();
        return;
    }
    if (panel) {
        panel->schedule(shape.has_slabs ? Halide::LoopLevel(sums, visit.w) : each_task, scratch);
    }
    if (w.unpacked.defined()) {
        const std::vector<Var> args = w.unpacked.args();
        w.unpacked.compute_at(sums, band).store_in(scratch).bound(args[0], 0, w.unpacked_size);
        w.unpacked.bound_extent(args[1], 1).bound_extent(args[2], 1);
    }
    for (Stage stage : {sums.update(0), sums.update(1)}) {
        stage.vectorize(place, places.lanes, TailStrategy::RoundUp).unroll(place);
    }
}

}  // namespace spillway::sparse::stages
