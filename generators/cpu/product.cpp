// A task sums its bands into the pool, and then stores them through any strides.

#include "cpu/sums.h"
#include "cpu/transposition.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuProduct {
public:
    explicit CpuProduct(const ProductJob &job)
        : shape(job.shape), lanes(job.processor.lanes), output(job.output), bands_per_task(job.bands_per_task),
          copies(Halide::Internal::simplify(output.samples_adjacent)), band_sums(job, job.w.segments_per_band) {
        if (shape.strip > 1) {
            const auto source = [&](const Expr &lane, const Expr &along) {
                const int lines = shape.band_rows / lanes;
                return sum_at(samples * lanes, along, features % lines * lanes + lane, features / lines);
            };
            tiles.emplace("sums", job.processor, lanes, source, std::vector{samples, features});
        }
    }

    /** Not a Func, so that the consumer's specializations can simplify it. */
    Expr at(const Expr &sample, const Expr &row) const {
        if (shape.strip == 1) {
            return band_sums.sums(0, row % shape.band_rows, row / shape.band_rows, sample);
        }
        const Expr in_place =
            sum_at(sample / lanes * lanes, sample % lanes, row % shape.band_rows, row / shape.band_rows);
        return Halide::Internal::is_const_one(copies)
                   ? in_place
                   : select(copies, in_place, (*tiles)(row % lanes, sample % lanes, {sample / lanes, row / lanes}));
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
    /** Of a lane of the vector that starts at the sample `first`. Lanes past the batch run into the next row. */
    Expr sum_at(const Expr &first, const Expr &lane, const Expr &row, const Expr &its_band) const {
        const Expr place = first % shape.strip + band_sums.places.shift_of(first) + lane;
        return band_sums.sums(unsafe_promise_clamped(place, 0, shape.strip - 1), row, its_band, first / shape.strip);
    }

    /** Tasks run down the bands of one strip, so that each packs its panel once. A band is `pieces` of `rows`. */
    void split_into_tasks(Stage stage, const Var &sample, const Var &rows, int pieces) const {
        const Var strip("strip");
        const Var bands("bands");
        stage.split(sample, strip, in_strip, shape.strip, TailStrategy::GuardWithIf)
            .split(rows, band, in_band, pieces, TailStrategy::GuardWithIf)
            .split(band, bands, band, bands_per_task, TailStrategy::GuardWithIf)
            .reorder(in_strip, in_band, band, bands, strip)
            .fuse(bands, strip, task)
            .parallel(task);
    }

    void schedule_across_samples(const Func &consumer) {
        const Var lane("lane");
        const Var vector("vector");
        const Var line("line");
        const Var piece("piece");
        const std::vector<Var> args = consumer.args();
        const auto copy = [&](Stage stage) {
            split_into_tasks(stage, args[0], args[1], shape.band_rows);
            stage.split(in_strip, vector, lane, lanes).vectorize(lane).unroll(vector).never_partition_all();
        };
        // Lines are cut before bands are, so that a short band stops at its last one.
        const auto into_squares = [&](Stage stage) {
            const Var lines("lines");
            stage.split(args[1], lines, line, lanes, TailStrategy::GuardWithIf);
            split_into_tasks(stage, args[0], lines, shape.band_rows / lanes);
            return stage.split(in_strip, vector, lane, lanes)
                .rename(in_band, piece)
                .reorder(line, lane, piece, vector)
                .never_partition_all();
        };
        const auto transpose = [&](const Stage &stage) { into_squares(stage).vectorize(line).unroll(lane); };
        if (schedule_where(consumer, copies, copy) && schedule_where(consumer, output.features_adjacent, transpose)) {
            into_squares(consumer);
        }
        tiles->schedule({consumer, piece});
    }

    void schedule_across_rows(Func consumer) {
        const auto write = [&](Stage stage) {
            split_into_tasks(stage, consumer.args()[0], consumer.args()[1], shape.band_rows);
            stage.vectorize(in_band, lanes).partition(band, Halide::Partition::Never);
        };
        if (schedule_where(consumer, output.features_adjacent, write)) {
            write(consumer);
        }
    }

    KernelShape shape;
    int lanes;
    Strides output;
    Expr bands_per_task;
    Expr copies;  // the sums are stored in the order that they have
    CpuSums band_sums;
    Var samples{"samples"}, features{"features"}, band{"band"}, task{"task"}, in_strip{"in_strip"}, in_band{"in_band"};
    std::optional<Transposition> tiles;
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
