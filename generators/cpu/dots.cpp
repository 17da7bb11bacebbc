// gradW (SDDMM) on a CPU. Each task has an equal share of the chunks (sparse/pack/chunks.h). For one strip of the batch
// at a time, it copies the features of X and dY that it needs to panels, and takes all of its chunks through them while
// they are in the cache. Samples fill the vectors, so each dot product ends with a sum across lanes (fold.h). Some
// shapes read a feature-major dY, or both operands, with no copy.

#include "dots.h"

#include <list>

#include "cpu/fold.h"
#include "cpu/panel.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuDots {
public:
    CpuDots(const DotsJob &job, Func output)
        : shape(job.shape), lanes(job.processor.lanes), vectors(shape.strip / lanes),
          entries(shape.depth * values_per_step(shape)), is_direct(shape.is_direct), scratch(job.scratch),
          dots(std::move(output)) {
        const PackedChunks &w = job.w;
        const SharedChunks &tasks = job.tasks;
        const Operand &x = job.x;
        const Operand &dy = job.dy;
        const Expr first_index = task * tasks.chunks + unit * shape.depth;
        const Expr index = first_index + entry / values_per_step(shape);
        const Expr way = entry % shape.ways;
        const Expr row = entry / shape.ways % shape.tile.rows;
        const auto row_of = [&](const Expr &which) {
            return unsafe_promise_clamped(w.chunks(0, which), 0, tasks.rows - 1);
        };
        const Expr its_row = row_of(index) + row;
        const Expr first_row = w.first_row + tasks.origins(0, task);
        along = RDom(0, vectors, "along");
        const Expr place = along * lanes + lane;
        // A task's last features may be past the operand's, for a tile's overhang or because another task spans more.
        const auto add_panel = [&](const char *name, const Operand &operand, const Expr &first, const Expr &most) {
            const Expr count = clamp(operand.features - first, 1, most);
            const Expr its_first = min(first, operand.features - 1);
            return &panels.emplace_back(name, operand, job.processor, shape.strip,
                                        Panel::Features{task, its_first, count, most, min(most, operand.features), 0},
                                        Panel::Repeats::Zeroed);
        };
        Expr gradient;
        Expr zero = 0.0F;
        if (!shape.has_panel) {
            gradient = dy.at(strip * shape.strip + place, first_row + its_row);
        } else if (is_direct) {
            // Each row of dY serves few chunks, so a copy would cost more than it saves. But the rows are too far
            // apart for the processor to foresee.
            const Expr first = strip * shape.strip;
            gradient = dy.at(first + place, first_row + its_row);
            ahead(line, chunk, unit, strip, task) =
                dy.prefetch(first, first_row + row_of(first_index + chunk + chunks_ahead), line);
            zero = Halide::cast<float>(ahead(0, entry / values_per_step(shape), unit, strip, task));
        } else {
            gradient =
                (*add_panel("dy", dy, first_row, tasks.rows + (shape.tile.rows - 1)))(place, its_row, task, strip);
        }
        const Expr first_column = w.first_column + tasks.origins(1, task);
        const Expr column = w.chunks(1 + way, index);
        const Expr input = shape.has_panel
                               ? (*add_panel("x", x, first_column, tasks.columns))(place, column, task, strip)
                               : x.at(strip * shape.strip + place, first_column + column);
        products(lane, entry, unit, strip, task) = zero;
        products(lane, entry, unit, strip, task) += gradient * input;

        const auto product = [&](int its_lane, const Expr &its_entry) -> Expr {
            return products(its_lane, its_entry, unit, strip, task);
        };
        fold.emplace(lanes, entries, product, std::vector{unit, strip, task});
        // The first strip replaces what is there, which spares clearing it.
        strips = RDom(0, (x.batch - 1) / shape.strip + 1, "strips");
        const Expr of_strip = (*fold)(entry, {unit, strips, task});
        dots(entry, unit, task) = Halide::undef<float>();
        dots(entry, unit, task) = select(strips == 0, of_strip, dots(entry, unit, task) + of_strip);
    }

    void schedule() {
        // Each task takes its chunks through one strip at a time, so that its panels stay in the cache.
        dots.bound(entry, 0, entries).update().reorder(entry, unit, strips, task).vectorize(entry).parallel(task);
        dots.update().partition(strips, Halide::Partition::Never).partition(unit, Halide::Partition::Never);
        for (Panel &panel : panels) {
            panel.schedule({dots, strips}, scratch);
        }
        // With no loop inside a unit, the processor overlaps one's fold with the next one's loads.
        products.store_in(Halide::MemoryType::Register).bound(lane, 0, lanes).update().unroll(along);
        if (shape.tile.rows == 1) {
            products.compute_at(fold->schedule_by_fours({dots, unit})).bound_extent(entry, 4);
            // One column at a time, if dY's strip fits the registers.
            vectors <= 8 ? products.update().reorder(lane, along, entry)
                         : products.update().reorder(lane, entry, along);
        } else {
            fold->schedule({dots, unit});
            products.compute_at(dots, unit).bound(entry, 0, entries).update().reorder(lane, entry, along);
        }
        if (ahead.defined()) {
            ahead.compute_at(dots, unit)
                .store_in(Halide::MemoryType::Register)
                .bound(line, 0, shape.strip / line_floats)
                .bound(chunk, 0, shape.depth)
                .unroll(line)
                .unroll(chunk);
        }
        for (Stage stage : {Stage(products), products.update()}) {
            stage.vectorize(lane).unroll(entry);
        }
    }

private:
    KernelShape shape;
    int lanes;
    int vectors;
    int entries;  // of a unit
    bool is_direct;
    Halide::MemoryType scratch;
    Var lane{"lane"}, entry{"entry"}, line{"line"}, chunk{"chunk"}, unit{"unit"}, strip{"strip"}, task{"task"};
    Func dots, products{"products"}, ahead{"ahead"};
    std::list<Panel> panels;
    std::optional<Fold> fold;
    RDom along, strips;
};

}  // namespace

void cpu_dots(const DotsJob &job, const Func &result) {
    CpuDots(job, result).schedule();
}

}  // namespace spillway::sparse::stages
