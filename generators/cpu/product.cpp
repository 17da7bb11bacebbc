// A task sums a band into the pool, and then stores it through any strides.

#include "cpu/sums.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuProduct {
public:
    explicit CpuProduct(const ProductJob &job)
        : shape(job.shape), lanes(job.processor.lanes), output(job.output), whole(job.x.batch >= shape.strip),
          copies(Halide::Internal::simplify(whole && output.samples_adjacent)), bands_per_task(job.bands_per_task),
          band_sums(job, job.w.segments_per_band, whole) {
        in_place(sample, feature) = band_sums.sums(sample, feature % shape.band_rows, feature / shape.band_rows);
        flipped(feature, sample) = in_place(sample, feature);
    }

    /** Not a Func, so that the consumer's specializations can simplify it. */
    Expr at(const Expr &its_sample, const Expr &its_row) const {
        if (shape.strip == 1 || Halide::Internal::is_const_one(copies)) {
            return in_place(its_sample, its_row);
        }
        return select(copies, in_place(its_sample, its_row), flipped(its_row, its_sample));
    }

    void schedule(const Func &consumer) {
        if (shape.strip == 1) {
            schedule_across_rows(consumer);
        } else {
            schedule_across_samples(consumer);
        }
        band_sums.schedule({consumer, task}, {consumer, band});
    }

private:
    /** Tasks run down the bands of one strip, so that each packs its panel once. A band is `pieces` of `features`. */
    void split_into_tasks(Stage stage, const Var &samples, TailStrategy sample_tail, const Var &features,
                          int pieces) const {
        const Var strip("strip");
        const Var bands("bands");
        stage.split(samples, strip, in_strip, shape.strip, sample_tail)
            .split(features, band, in_band, pieces, TailStrategy::GuardWithIf)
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
            split_into_tasks(stage, args[0], TailStrategy::ShiftInwards, args[1], shape.band_rows);
            stage.split(in_strip, vector, lane, lanes).vectorize(lane).unroll(vector);
        };
        // Lines are cut before bands are, so that a short band stops at its last one.
        const auto into_squares = [&](Stage stage, TailStrategy sample_tail) {
            const Var lines("lines");
            stage.split(args[1], lines, line, lanes, TailStrategy::GuardWithIf);
            split_into_tasks(stage, args[0], sample_tail, lines, shape.band_rows / lanes);
            return stage.split(in_strip, vector, lane, shuffle_lanes)
                .rename(in_band, piece)
                .reorder(line, lane, piece, vector);
        };
        const auto transpose = [&](const Stage &stage) {
            into_squares(stage, TailStrategy::ShiftInwards).vectorize(line).unroll(lane);
        };
        const auto scatter = [&](const Stage &stage) { into_squares(stage, TailStrategy::ShiftInwards); };
        if (schedule_where(consumer, copies, copy) &&
            schedule_where(consumer, whole && output.features_adjacent, transpose) &&
            schedule_where(consumer, whole, scatter)) {
            into_squares(consumer, TailStrategy::GuardWithIf);
        }
        // Loaded along samples and stored along features, which Halide turns into shuffles.
        flipped.compute_at(consumer, piece).store_in(Halide::MemoryType::Stack);
        flipped.bound_extent(feature, lanes).bound_extent(sample, shuffle_lanes);
        flipped.reorder(sample, feature).vectorize(sample).unroll(feature);
    }

    void schedule_across_rows(Func consumer) {
        const auto write = [&](Stage stage) {
            split_into_tasks(stage, consumer.args()[0], TailStrategy::RoundUp, consumer.args()[1], shape.band_rows);
            stage.vectorize(in_band, lanes);
        };
        if (schedule_where(consumer, output.features_adjacent, write)) {
            write(consumer);
        }
    }

    KernelShape shape;
    int lanes;
    Strides output;
    Expr whole;   // the batch fills a strip
    Expr copies;  // the sums are stored in the order that they have
    Expr bands_per_task;
    CpuSums band_sums;
    Var sample{"sample"}, feature{"feature"}, band{"band"}, task{"task"}, in_strip{"in_strip"}, in_band{"in_band"},
        piece{"piece"};
    Func in_place{"in_place"}, flipped{"flipped"};
};

}  // namespace

void cpu_product(const ProductJob &job, const Func &result) {
    CpuProduct stages(job);
    const Var sample("sample");
    const Var feature("feature");
    result(sample, feature) = job.finish(stages.at(sample, feature), sample, feature);
    stages.schedule(result);
}

}  // namespace spillway::sparse::stages
