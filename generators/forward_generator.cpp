#include <spillway/spillway.h>

#include "sparse/segments.h"

namespace {

using namespace Halide;
using spillway::sparse::band_rows;

/** Y = X Wᵀ, for a W that is known only at run time, as src/sparse/segments.h describes it. X and Y
 * are feature-major. */
class Forward : public spillway::Generator<Forward> {
public:
    Input<int> bands_per_task{"bands_per_task", 1, 1, INT32_MAX / band_rows};
    Input<Buffer<int32_t, 3>> segments{"segments"};  // (row | first entry | length, segment, band)
    Input<Buffer<int32_t, 1>> columns{"columns"};    // (entry); there must be at least one
    Input<Buffer<float, 1>> values{"values"};        // (entry)
    Input<Buffer<float, 2>> x{"x"};                  // (sample, input)
    Output<Buffer<float, 2>> y{"y"};                 // (sample, output)

    void generate() {
        lanes = natural_vector_size<float>();
        const Expr entries = columns.dim(0).extent();
        panel(lane, feature, strip) = x(min(strip * width + lane, x.dim(0).max()), feature);

        // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound.
        step = RDom(0, entries, "step");
        step.where(step < min(segments(2, segment, band), entries));
        const Expr entry = unsafe_promise_clamped(segments(1, segment, band) + step, 0, entries - 1);
        const Expr column = unsafe_promise_clamped(columns(entry), 0, x.dim(1).max());
        partial(lane, segment, band, strip) = 0.0F;
        partial(lane, segment, band, strip) += values(entry) * panel(lane, column, strip);

        visit = RDom(0, segments.dim(1).extent(), "visit");
        const Expr its_row = unsafe_promise_clamped(segments(0, visit, band), 0, band_rows - 1);
        sums(lane, row, band, strip) = 0.0F;
        sums(lane, its_row, band, strip) += partial(lane, visit, band, strip);

        y(sample, feature) = sums(sample % width, feature % band_rows, feature / band_rows, sample / width);

        for (OutputImageParam buffer : std::initializer_list<OutputImageParam>{segments, columns, values, x, y}) {
            for (int d = 0; d < buffer.dimensions(); d++) {
                buffer.dim(d).set_min(0);
            }
        }
        segments.dim(1).set_stride(3);
    }

    void schedule() {
        Var bands("bands");
        Var task("task");
        y.split(sample, strip, lane, width, TailStrategy::GuardWithIf)
            .split(feature, band, row, band_rows, TailStrategy::GuardWithIf)
            .split(band, bands, band, bands_per_task, TailStrategy::GuardWithIf)
            .reorder(lane, row, band, bands, strip)
            .fuse(bands, strip, task)
            .parallel(task)
            .vectorize(lane, lanes);

        // X's rows are a batch apart, which wastes cache sets. The panel's are adjacent and aligned.
        panel.compute_at(y, task);
        sums.compute_at(y, band);
        for (Func stage : {panel, sums}) {
            stage.store_in(spillway::MemoryType::Global).bound(lane, 0, width).vectorize(lane, lanes);
        }
        sums.update().reorder(lane, visit).vectorize(lane);

        // A segment's sums stay in registers.
        partial.compute_at(sums, visit).bound(lane, 0, width).vectorize(lane);
        partial.update().reorder(lane, step).vectorize(lane);
    }

private:
    static constexpr int width = spillway::sparse::strip_samples;
    Var sample{"sample"}, feature{"feature"}, lane{"lane"}, strip{"strip"}, band{"band"}, row{"row"},
        segment{"segment"};
    Func panel{"panel"}, partial{"partial"}, sums{"sums"};
    RDom step, visit;
    int lanes = 0;
};

}  // namespace

HALIDE_REGISTER_GENERATOR(Forward, sparse_forward)
