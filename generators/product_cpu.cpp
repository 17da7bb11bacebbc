#include "product.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuProduct {
public:
    CpuProduct(const PackedMatrix &w, const Operand &x, Strides consumer_strides, const Processor &processor,
               const KernelShape &kernel, Expr task_bands)
        : shape(kernel), lanes(processor.lanes), input(x.strides), output(std::move(consumer_strides)),
          whole(x.batch >= shape.strip), copies(Halide::Internal::simplify(whole && output.samples_adjacent)),
          bands_per_task(std::move(task_bands)) {
        // Padding and the overhang of tiles point past the last input, at zeros. X itself may hold Inf.
        const Expr last = x.features - 1;
        const Expr in_batch = select(whole, sample, min(sample, x.batch - 1));
        loaded(sample, feature) = select(feature <= last, likely(x.at(in_batch, min(likely(feature), last))), 0.0F);
        panel(sample, feature) = loaded(sample, feature);

        const SegmentWalk walk = walk_segment(w, shape, segment, band, way, row);
        step = walk.domain;
        partial(sample, row, way, segment, band) = 0.0F;
        partial(sample, row, way, segment, band) +=
            walk.value * panel(sample, unsafe_promise_clamped(walk.column, 0, last + shape.tile.columns));

        // A row's first segment adds to the row of zeros, which spares clearing all the others.
        const RDom zeros(segment::zero_row(shape), shape.tile.rows, "zeros");
        visit = RDom({{0, shape.tile.rows}, {0, shape.ways}, {0, w.segments_per_band}}, "visit");
        const auto row_in = [&](int field) {
            const Expr first = w.segments(field + visit.y * 2, visit.z, band);
            return unsafe_promise_clamped(first, 0, segment::spare_row(shape)) + visit.x;
        };
        sums(sample, row, band) = Halide::undef<float>();
        sums(sample, zeros, band) = 0.0F;
        sums(sample, row_in(segment::destination(0)), band) =
            sums(sample, row_in(segment::source(0)), band) + partial(sample, visit.x, visit.y, visit.z, band);

        in_place(sample, feature) = sums(sample, feature % shape.band_rows, feature / shape.band_rows);
        flipped(feature, sample) = in_place(sample, feature);
    }

    Expr at(const Expr &its_sample, const Expr &its_row) const {
        if (shape.strip == 1 || Halide::Internal::is_const_one(copies)) {
            return in_place(its_sample, its_row);
        }
        return select(copies, in_place(its_sample, its_row), flipped(its_row, its_sample));
    }

    void schedule(const Func &consumer) {
        panel.compute_at(consumer, task).store_in(MemoryType::Global);
        sums.compute_at(consumer, band).store_in(MemoryType::Global);
        partial.compute_at(sums, visit.z).store_in(Halide::MemoryType::Register);
        for (Func stage : {panel, sums, partial}) {
            stage.bound_extent(sample, shape.strip);
        }
        sums.bound_extent(band, 1);
        sums.update(1).reorder(sample, visit.x, visit.y, visit.z).unroll(visit.x).unroll(visit.y);
        partial.update().reorder(sample, row, way, step.x, step.y).unroll(step.x);
        if (shape.strip == 1) {
            schedule_across_rows(consumer);
        } else {
            schedule_across_samples(consumer);
        }
    }

private:
    /** Tasks run down the bands of one strip, so that each packs its panel once. */
    void split_into_tasks(Stage stage, const std::vector<Var> &args, TailStrategy sample_tail) const {
        const Var strip("strip");
        const Var bands("bands");
        stage.split(args[0], strip, in_strip, shape.strip, sample_tail)
            .split(args[1], band, in_band, shape.band_rows, TailStrategy::GuardWithIf)
            .split(band, bands, band, bands_per_task, TailStrategy::GuardWithIf)
            .reorder(in_strip, in_band, band, bands, strip)
            .partition(band, Halide::Partition::Never)
            .fuse(bands, strip, task)
            .parallel(task);
    }

    void schedule_across_samples(const Func &consumer) {
        const Var lane("lane");
        const Var vector("vector");
        const Var line("line");
        const std::vector<Var> args = consumer.args();
        // The last strip overlaps the one before, and stores the same bits again.
        const auto copy = [&](Stage stage) {
            split_into_tasks(stage, args, TailStrategy::ShiftInwards);
            stage.split(in_strip, vector, lane, lanes).vectorize(lane).unroll(vector);
        };
        const auto into_squares = [&](Stage stage) {
            return stage.split(in_strip, vector, lane, shuffle_lanes)
                .split(in_band, piece, line, lanes)
                .reorder(line, lane, piece, vector);
        };
        const auto transpose = [&](const Stage &stage) {
            split_into_tasks(stage, args, TailStrategy::ShiftInwards);
            into_squares(stage).vectorize(line).unroll(lane);
        };
        if (schedule_where(consumer, copies, copy) &&
            schedule_where(consumer, whole && output.features_adjacent, transpose)) {
            split_into_tasks(consumer, args, TailStrategy::GuardWithIf);
            into_squares(consumer);
        }
        // Loaded along samples and stored along features, which Halide turns into shuffles.
        flipped.compute_at(consumer, piece).store_in(Halide::MemoryType::Stack);
        flipped.bound_extent(feature, lanes).bound_extent(sample, shuffle_lanes);
        flipped.reorder(sample, feature).vectorize(sample).unroll(feature);

        panel.split(sample, vector, lane, lanes, TailStrategy::RoundUp);
        loaded.bound_extent(sample, lanes);
        schedule_panel(panel, loaded, lane, vector, feature, input, whole);
        for (Stage stage : {sums.update(0), sums.update(1), Stage(partial), partial.update()}) {
            stage.vectorize(sample, lanes, TailStrategy::RoundUp).unroll(sample);
        }
        partial.unroll(row).unroll(way).update().unroll(row).unroll(way);
    }

    void schedule_across_rows(Func consumer) {
        const auto write = [&](Stage stage) {
            split_into_tasks(stage, consumer.args(), TailStrategy::RoundUp);
            stage.vectorize(in_band, lanes);
        };
        if (schedule_where(consumer, output.features_adjacent, write)) {
            write(consumer);
        }
        const auto pack = [&](Stage stage) { stage.vectorize(feature, lanes, TailStrategy::RoundUp); };
        if (schedule_where(panel, input.features_adjacent, pack)) {
            pack(panel);
        }
        sums.update(0).unscheduled();
        const Var across = shape.ways > 1 ? way : row;
        partial.vectorize(across).update().vectorize(across);
    }

    KernelShape shape;
    int lanes;
    Strides input;
    Strides output;
    Expr whole;   // the batch fills a strip
    Expr copies;  // the sums are stored in the order that they have
    Expr bands_per_task;
    Var sample{"sample"}, feature{"feature"}, row{"row"}, way{"way"}, segment{"segment"}, band{"band"};
    Var task{"task"}, in_strip{"in_strip"}, in_band{"in_band"}, piece{"piece"};
    Func loaded{"loaded"}, panel{"panel"}, partial{"partial"}, sums{"sums"}, in_place{"in_place"}, flipped{"flipped"};
    RDom step, visit;
};

}  // namespace

Product cpu_product(const PackedMatrix &w, const Operand &x, const Strides &output, const Processor &processor,
                    const KernelShape &shape, const Expr &bands_per_task) {
    const auto stages = std::make_shared<CpuProduct>(w, x, output, processor, shape, bands_per_task);
    return {[stages](const Expr &sample, const Expr &row) { return stages->at(sample, row); },
            [stages](const Func &consumer) { stages->schedule(consumer); }};
}

}  // namespace spillway::sparse::stages
