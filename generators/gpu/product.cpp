// A block takes one strip through one band.

#include "product.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class GpuProduct {
public:
    explicit GpuProduct(const ProductJob &job)
        : shape(job.shape), lanes(std::min(shape.strip, gpu_processor.lanes)), is_wide(shape.loads_quads),
          scratch(job.scratch), output(job.output) {
        const PackedMatrix &w = job.w;
        const Operand &x = job.x;
        // Padding and the overhang of tiles point past the last input, and must read as zero even if X holds Inf.
        const Expr last = x.features - 1;
        const Expr its_sample = x.within_batch(strip * shape.strip + quad * lanes, lane, is_wide);
        panel(lane, quad, feature, strip) = select(feature <= last, x.at(its_sample, min(feature, last)), 0.0F);

        // With one sample, a thread's lanes hold the steps of a unit, so that W's loads are the wide ones.
        const bool is_single = shape.strip == 1;
        const SegmentWalk walk = walk_segment(w, shape, segment, band, 0, row, is_single ? Expr(lane) : Expr());
        step = walk.domain;
        const Expr column = unsafe_promise_clamped(walk.column(0), 0, last + shape.tile.columns);
        partial(lane, quad, row, segment, strip, band) = 0.0F;
        partial(lane, quad, row, segment, strip, band) +=
            walk.value * panel(is_single ? Expr(0) : lane, quad, column, strip);
        Expr sum = partial(is_single ? Expr(0) : lane, quad, row, segment, strip, band);
        for (int each = 1; is_single && each < shape.depth; each++) {
            sum += partial(each, quad, row, segment, strip, band);
        }
        sums(lane, quad, row, segment, strip, band) = sum;

        const Expr its_band = feature / shape.band_rows;
        const Expr place = w.segments(segment::place, feature % shape.band_rows / shape.tile.rows, its_band);
        result(sample, feature) = sums(sample % lanes, sample % shape.strip / lanes, feature % shape.tile.rows,
                                       unsafe_promise_clamped(place, 0, tiles() - 1), sample / shape.strip, its_band);
    }

    void schedule(Func consumer) {
        const std::vector<Var> args = consumer.args();
        consumer.split(args[0], strip, in_strip, shape.strip, TailStrategy::GuardWithIf)
            .split(args[1], band, in_band, shape.band_rows, TailStrategy::GuardWithIf)
            .reorder(in_strip, in_band, strip, band)
            .gpu_blocks(strip, band)
            .never_partition_all();
        schedule_stores(consumer);

        // A thread sums four adjacent samples in registers, so that a warp's loads are wide and coalesced.
        // Segments come longest first, so the rows of a warp end together.
        const Var pair("pair");
        sums.compute_at(consumer, strip)
            .store_in(scratch)
            .bound(lane, 0, lanes)
            .bound(quad, 0, shape.strip / lanes)
            .bound(row, 0, shape.tile.rows)
            .bound(segment, 0, tiles())
            .reorder(lane, row, strip, band, quad, segment)
            .fuse(quad, segment, pair)
            .split(pair, round, thread, threads)
            .reorder(round, thread)
            .gpu_threads(thread)
            .vectorize(lane)
            .unroll(row);
        partial.compute_at(sums, strip).store_in(Halide::MemoryType::Register).vectorize(lane).unroll(row);
        partial.update().reorder(lane, row, step.x, step.y).vectorize(lane).unroll(row);
        // A whole tile's scalar loads would spill from 64 registers.
        if (is_wide || shape.tile.columns == 1) {
            partial.update().unroll(step.x,
                                    shape.strip == 1 ? 1 : largest_divisor(shape.tile.columns * shape.depth, 4));
        }

        if (shape.has_panel) {
            schedule_panel_copy(consumer);
        }
    }

    Func result{"product"};

private:
    int tiles() const {
        return shape.band_rows / shape.tile.rows;
    }

    /** Neighbouring threads store to neighbouring addresses. */
    void schedule_stores(const Func &consumer) const {
        const auto along = [this](const Var &inner, const Var &outer) {
            return [this, inner, outer](Stage stage) {
                const Var element("element");
                stage.reorder(inner, outer)
                    .fuse(inner, outer, element)
                    .split(element, round, thread, threads)
                    .reorder(round, thread)
                    .gpu_threads(thread);
            };
        };
        if (shape.strip == 1 || schedule_where(consumer, output.features_adjacent, along(in_band, in_strip))) {
            along(in_strip, in_band)(consumer);
        }
    }

    void schedule_panel_copy(const Func &consumer) {
        // Sixteen features by eight quads fill whole sectors on both sides, whichever the layout.
        const Var line("line");
        const Var in_line("in_line");
        const int quads = shape.strip / lanes;
        panel.compute_at(consumer, strip)
            .store_in(scratch)
            .bound(lane, 0, lanes)
            .bound(quad, 0, quads)
            .split(feature, line, in_line, threads / quads, TailStrategy::RoundUp)
            .reorder(lane, line, strip, quad, in_line)
            .fuse(quad, in_line, thread)
            .gpu_threads(thread)
            .vectorize(lane);
    }

    static constexpr int threads = 128;
    KernelShape shape;
    int lanes;
    bool is_wide;
    Halide::MemoryType scratch;
    Strides output;
    Var sample{"sample"}, feature{"feature"}, lane{"lane"}, quad{"quad"}, row{"row"}, segment{"segment"};
    Var strip{"strip"}, band{"band"}, in_strip{"in_strip"}, in_band{"in_band"};
    Var round{"round"}, thread{"thread"};
    Func panel{"panel"}, partial{"partial"}, sums{"sums"};
    RDom step;
};

}  // namespace

void gpu_product(const ProductJob &job, const Func &result) {
    GpuProduct stages(job);
    const Var sample("sample");
    const Var feature("feature");
    result(sample, feature) = job.finish(stages.result(sample, feature), sample, feature);
    stages.schedule(result);
}

}  // namespace spillway::sparse::stages
