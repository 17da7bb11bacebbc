#include "cpu/store.h"

namespace spillway::sparse::stages {

using Halide::Stage;

StoreSums::StoreSums(const Func &its_sums, const Places &its_places, const Processor &processor, int its_band_rows,
                     const Strides &its_output, Tasks its_tasks)
    : sums(its_sums), places(its_places), lanes(processor.lanes), band_rows(its_band_rows), output(its_output),
      tasks(std::move(its_tasks)), copies(Halide::Internal::simplify(output.samples_adjacent)) {
    if (places.strip > 1) {
        const auto source = [&](const Expr &lane, const Expr &along) {
            const int lines = band_rows / lanes;
            return sum_at(samples * lanes, along, features % lines * lanes + lane, features / lines);
        };
        tiles.emplace("sums", processor, lanes, source, std::vector{samples, features});
    }
}

Expr StoreSums::at(const Expr &sample, const Expr &row) const {
    if (places.strip == 1) {
        return sums(0, row % band_rows, row / band_rows, sample);
    }
    const Expr in_place = sum_at(sample / lanes * lanes, sample % lanes, row % band_rows, row / band_rows);
    return Halide::Internal::is_const_one(copies)
               ? in_place
               : select(copies, in_place, (*tiles)(row % lanes, sample % lanes, {sample / lanes, row / lanes}));
}

void StoreSums::schedule(const Func &consumer) {
    places.strip == 1 ? schedule_across_rows(consumer) : schedule_across_samples(consumer);
}

/** Of a lane of the vector that starts at the sample `first`. Lanes past the batch run into the next row. */
Expr StoreSums::sum_at(const Expr &first, const Expr &lane, const Expr &row, const Expr &its_band) const {
    const Expr place = first % places.strip + places.shift_of(first) + lane;
    return sums(unsafe_promise_clamped(place, 0, places.strip - 1), row, its_band, first / places.strip);
}

/** Tasks run down the bands of their strips, so that each packs its panels once. A band is `pieces` of `rows`. */
void StoreSums::split_into_tasks(Stage stage, const Var &sample, const Var &rows, int pieces) const {
    const Var strip("strip");
    const Var strips("strips");
    const Var bands("bands");
    stage.split(sample, strip, in_strip, places.strip, TailStrategy::GuardWithIf)
        .split(rows, band, in_band, pieces, TailStrategy::GuardWithIf)
        .split(band, bands, band, tasks.bands, TailStrategy::GuardWithIf)
        .split(strip, strips, strip, tasks.strips, TailStrategy::GuardWithIf)
        .reorder(in_strip, in_band, band, strip, bands, strips)
        .fuse(bands, strips, task)
        .parallel(task);
}

void StoreSums::schedule_across_samples(const Func &consumer) {
    const Var lane("lane");
    const Var vector("vector");
    const Var line("line");
    const Var piece("piece");
    const std::vector<Var> args = consumer.args();
    const auto copy = [&](Stage stage) {
        split_into_tasks(stage, args[0], args[1], band_rows);
        stage.split(in_strip, vector, lane, lanes).vectorize(lane).unroll(vector).never_partition_all();
    };
    // Lines are cut before bands are, so that a short band stops at its last one.
    const auto into_squares = [&](Stage stage) {
        const Var lines("lines");
        stage.split(args[1], lines, line, lanes, TailStrategy::GuardWithIf).reorder(line, args[0]);
        split_into_tasks(stage, args[0], lines, band_rows / lanes);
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

void StoreSums::schedule_across_rows(Func consumer) {
    const auto write = [&](Stage stage) {
        split_into_tasks(stage, consumer.args()[0], consumer.args()[1], band_rows);
        stage.vectorize(in_band, lanes).partition(band, Halide::Partition::Never);
    };
    if (schedule_where(consumer, output.features_adjacent, write)) {
        write(consumer);
    }
}

}  // namespace spillway::sparse::stages
