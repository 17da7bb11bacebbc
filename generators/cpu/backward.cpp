// A task owns some inputs, and takes their chunks through one strip at a time. Each vector of dY that it loads feeds
// both gradients.

#include "backward.h"

#include "cpu/fold.h"
#include "cpu/panel.h"
#include "cpu/transposition.h"

namespace spillway::sparse::stages {
namespace {

using Halide::LoopLevel;
using Halide::Stage;

/** Stages share a loop only if Halide can prove both free of races in it, or neither. */
Expr as_if_data(const Expr &index, const Expr &extent) {
    return min(index, extent - 1);
}

class CpuBackward {
public:
    explicit CpuBackward(const BackwardJob &given)
        : job(given), lanes(job.processor.lanes), ways(job.shape.ways),
          vectors(job.shape.strip / lanes), places{lanes, job.shape.strip, job.x.batch},
          inputs("x", job.x, job.processor, places.strip,
                 {task, start_of(task), min(job.x.features - start_of(task), job.task_inputs), job.task_inputs,
                  line_floats, 0},
                 Panel::Repeats::Zeroed),
          // Padding points past the last output, at zeros.
          gradients("dy", job.dy, job.processor, places.strip,
                    {task, 0, job.dy.features, job.dy.features, job.dy.features, 1}, Panel::Repeats::Zeroed) {}

    void build(const Func &dx, const Func &dots) {
        sum_chunks();
        walk_chunks();
        store(dx, dots);
    }

private:
    Expr start_of(const Expr &its_task) const {
        return unsafe_promise_clamped(job.starts(its_task), 0, job.x.features - 1);
    }

    Expr input_of(const Expr &its_chunk) const {
        return unsafe_promise_clamped(job.chunks(0, its_chunk, task), 0, job.task_inputs - 1);
    }

    /** In registers: a vector for each entry's dot, and then the chunk's part of dX. */
    void sum_chunks() {
        const RDom each(0, vectors, 0, ways, "each");
        const Expr its_place = each.x * lanes + lane;
        const Expr gradient = gradients(its_place, job.chunks(1 + each.y, chunk, task), task, strip);
        const auto at = [&](const Expr &its_slot) { return both(lane, its_slot, chunk, strip, task); };
        // This is zero. If LLVM sees a sum start with a product, it reorders the sum's steps, and spills what they
        // load.
        at(slot) = Halide::cast<float>(job.starts(0));
        at(Halide::scatter(each.y, ways + each.x)) =
            Halide::gather(at(each.y) + gradient * inputs(its_place, input_of(chunk), task, strip),
                           at(ways + each.x) + gradient * job.values(each.y, chunk, task));

        both.compute_at(each_chunk).store_in(Halide::MemoryType::Register);
        both.bound(lane, 0, lanes).bound(slot, 0, ways + vectors).vectorize(lane).unroll(slot);
        both.bound_extent(chunk, 1).bound_extent(strip, 1).bound_extent(task, 1);
        both.update().reorder(lane, each.x, each.y).vectorize(lane).unroll(each.x).unroll(each.y);
    }

    /** One loop over the chunks gives a strip's dX and its dots. */
    void walk_chunks() {
        const Var input("input");
        // Stages share a loop only if it has one name in both.
        const RDom visit(0, 1, 0, job.chunks_per_task, "visit");
        const RDom fill(0, ways, 0, job.chunks_per_task, "visit");
        sums(place, input, strip, task) = 0.0F;
        sums(place, input_of(visit.y + visit.x), strip, task) +=
            both(place % lanes, ways + place / lanes, visit.y, strip, task);
        Fold fold(
            lanes, ways,
            [&](int its_lane, const Expr &its_way) -> Expr { return both(its_lane, its_way, chunk, strip, task); },
            {chunk, strip, task});
        strip_dots(position, strip, task) = Halide::undef<float>();
        strip_dots(as_if_data(fill.y, job.chunks_per_task) * ways + fill.x, strip, task) =
            fold(fill.x, {fill.y, strip, task});

        for (Func stage : {sums, strip_dots}) {
            stage.compute_at(each_strip).store_in(job.scratch).bound_extent(strip, 1).bound_extent(task, 1);
        }
        sums.bound(place, 0, places.strip);
        for (Stage stage : {Stage(sums), sums.update()}) {
            stage.vectorize(place, lanes, TailStrategy::RoundUp).unroll(place);
        }
        sums.update().reorder(place, visit.x, visit.y);
        strip_dots.update().allow_race_conditions().vectorize(fill.x);
        strip_dots.update().compute_with(sums.update(), visit.y);
        each_chunk.set({sums, visit.y});
        fold.schedule(each_chunk);
        inputs.schedule(each_strip, job.scratch);
        gradients.schedule(each_strip, job.scratch);
    }

    void store(Func dx, Func dots) {
        const Var vector("vector");
        const Var line("line");
        // The last line moves back to end with the inputs.
        const auto first_of = [&](const Expr &its_line, const Expr &its_task) {
            return min(its_line * lanes, job.x.features - start_of(its_task) - lanes);
        };
        // Lanes past the batch run into the next input, so the sums have one to spare.
        const auto source = [&](const Expr &across, const Expr &along) -> Expr {
            const Expr its_place = vector * lanes + places.shift_of(strip * places.strip + vector * lanes) + along;
            return sums(unsafe_promise_clamped(its_place, 0, places.strip - 1),
                        unsafe_promise_clamped(first_of(line, task) + across, 0, job.task_inputs - 1), strip, task);
        };
        Transposition tiles("sums", job.processor, lanes, source, {vector, line, strip, task});
        sums.bound(sums.args()[1], 0, job.task_inputs + 1);

        const Expr strips = (places.batch - 1) / places.strip + 1;
        const auto domain = [&](const std::array<Expr, 4> &inner) {
            return RDom({{0, inner[0]}, {0, inner[1]}, {0, inner[2]}, {0, inner[3]}, {0, strips}, {0, job.tasks}},
                        "out");
        };
        RDom out = domain({lanes, lanes, (job.task_inputs - 1) / lanes + 1, vectors});
        const Halide::RVar its_strip = out[4];
        const Halide::RVar its_task = out[5];
        const Expr sample = its_strip * places.strip + out[3] * lanes + out[1];
        const Expr input = start_of(its_task) + first_of(out[2], its_task) + out[0];
        out.where(sample < places.batch);
        out.where(job.starts(its_task) + out[2] * lanes < job.starts(its_task + 1));
        const Expr value = job.finish(tiles(out[0], out[1], {out[3], out[2], its_strip, its_task}));
        dx(Var("sample"), Var("input")) = Halide::undef(value.type());
        dx(unsafe_promise_clamped(sample, 0, places.batch - 1), unsafe_promise_clamped(input, 0, job.x.features - 1)) =
            value;

        // The first strip replaces what is there, which spares clearing it.
        const RDom add = domain({line_floats, job.chunks_per_task * ways / line_floats, 1, 1});
        dots(position, task) = Halide::undef<float>();
        const Expr its_position = add[1] * line_floats + add[0];
        const auto total = [&] { return dots(its_position, as_if_data(add[5], job.tasks)); };
        total() = select(add[4] == 0, 0.0F, total()) + strip_dots(its_position, add[4], add[5]);

        // No two tasks have the same input, which Halide can't know.
        dx.update().allow_race_conditions().vectorize(out[0]).unroll(out[1]).parallel(its_task).never_partition_all();
        dots.update().allow_race_conditions().vectorize(add[0]).parallel(add[5]).never_partition_all();
        dots.update().compute_with(dx.update(), its_strip);
        each_strip.set({dx, its_strip});
        tiles.schedule({dx, out[2]});
    }

    BackwardJob job;
    int lanes;
    int ways;
    int vectors;
    Places places;
    Var lane{"lane"}, place{"place"}, slot{"slot"}, position{"position"}, chunk{"chunk"}, strip{"strip"}, task{"task"};
    Panel inputs, gradients;
    Func both{"both"}, sums{"sums"}, strip_dots{"strip_dots"};
    LoopLevel each_chunk, each_strip;
};

}  // namespace

void cpu_backward(const BackwardJob &job, const Func &dx, const Func &dots) {
    CpuBackward(job).build(dx, dots);
}

}  // namespace spillway::sparse::stages
