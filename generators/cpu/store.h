#ifndef SPILLWAY_GENERATORS_CPU_STORE_H
#define SPILLWAY_GENERATORS_CPU_STORE_H

/** \file
 * The last stage of a CPU's product, which cuts the result into parallel tasks and stores each one's sums. The sums are
 * held with their samples adjacent. So they are copied as vectors to a feature-major result, and transposed in small
 * squares for any other.
 */

#include "cpu/panel.h"
#include "cpu/transposition.h"

namespace spillway::sparse::stages {

class StoreSums {
public:
    struct Tasks {
        Expr bands;
        Expr strips = 1;
    };

    /** `its_sums` is of (place, row of the band, band, strip). */
    StoreSums(const Func &its_sums, const Places &its_places, const Processor &processor, int its_band_rows,
              const Strides &its_output, Tasks its_tasks);

    /** Not a Func, so that the consumer's specializations can simplify it. */
    Expr at(const Expr &sample, const Expr &row) const;

    /** The consumer is of (sample, row), and gets the loops `task` and `band`. */
    void schedule(const Func &consumer);

    const Var task{"task"}, band{"band"};

private:
    Expr sum_at(const Expr &first, const Expr &lane, const Expr &row, const Expr &its_band) const;
    void split_into_tasks(Halide::Stage stage, const Var &sample, const Var &rows, int pieces) const;
    void schedule_across_samples(const Func &consumer);
    void schedule_across_rows(Func consumer);

    Func sums;
    Places places;
    int lanes;
    int band_rows;
    Strides output;
    Tasks tasks;
    Expr copies;  // the sums are stored in the order that they have
    Var samples{"samples"}, features{"features"}, in_strip{"in_strip"}, in_band{"in_band"};
    std::optional<Transposition> tiles;
};

}  // namespace spillway::sparse::stages

#endif
