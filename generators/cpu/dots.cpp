// A task packs panels of X and dY a strip at a time, and takes its chunks through them.

#include "dots.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuDots {
public:
    CpuDots(const DotsJob &job, Func output)
        : shape(job.shape), lanes(job.processor.lanes), vectors(shape.strip / lanes), entries(values_per_step(shape)),
          is_direct(shape.is_direct), scratch(job.scratch), dots(std::move(output)) {
        const PackedChunks &w = job.w;
        const SharedChunks &tasks = job.tasks;
        const Operand &x = job.x;
        const Operand &dy = job.dy;
        const Expr index = task * tasks.chunks + chunk;
        const auto row_of = [&](const Expr &which) {
            return unsafe_promise_clamped(w.chunks(0, which), 0, tasks.rows - 1);
        };
        const Expr its_row = row_of(index) + row;
        const Expr its_column = unsafe_promise_clamped(w.chunks(1 + way, index), 0, tasks.columns - 1);
        const Expr first_row = w.first_row + tasks.origins(0, task);
        along = RDom(0, vectors, "along");
        Expr gradient;
        Expr zero = 0.0F;
        if (is_direct) {
            // Each row of dY serves few chunks, so a copy would cost more than it saves. But the rows are too far
            // apart for the processor to foresee.
            const Expr first = strip * shape.strip;
            gradient = dy.at(first + along * lanes + lane, first_row + its_row);
            ahead(line, chunk, strip, task) = dy.prefetch(first, first_row + row_of(index + chunks_ahead), line);
            zero = Halide::cast<float>(ahead(0, chunk, strip, task));
        } else {
            gradient = add_panel("dy", dy, first_row)(lane, along, its_row, strip, task);
        }
        const Func inputs = add_panel("x", x, w.first_column + tasks.origins(1, task));
        products(lane, way, row, chunk, strip, task) = zero;
        products(lane, way, row, chunk, strip, task) += gradient * inputs(lane, along, its_column, strip, task);

        define_fold();
        // The first strip replaces what is there, which spares clearing it.
        strips = RDom(0, (x.batch - 1) / shape.strip + 1, "strips");
        dots(entry, chunk, task) = Halide::undef<float>();
        dots(entry, chunk, task) =
            select(strips == 0, 0.0F, dots(entry, chunk, task)) + folded(entry, chunk, strips, task);
    }

    void schedule() {
        // Each task takes its chunks through one strip at a time, so that its panels stay in the cache.
        dots.bound(entry, 0, entries).update().reorder(entry, chunk, strips, task).vectorize(entry).parallel(task);
        dots.update().partition(strips, Halide::Partition::Never).partition(chunk, Halide::Partition::Never);
        for (Panel &panel : panels) {
            panel.packed.compute_at(dots, strips).store_in(scratch).bound(lane, 0, lanes).bound(vector, 0, vectors);
            panel.loaded.bound(lane, 0, lanes);
            schedule_panel(panel.packed, panel.loaded, lane, vector, feature, panel.strides, panel.whole);
        }
        for (Func stage : {products, pairs, quads}) {
            stage.compute_at(dots, chunk).store_in(Halide::MemoryType::Register).bound(lane, 0, lanes);
        }
        pairs.bound(group, 0, entries / 2).vectorize(lane).unroll(group);
        quads.bound(group, 0, entries / 4).vectorize(lane).unroll(group);
        // With no loop inside a chunk, the processor overlaps one's fold with the next one's loads.
        products.bound(way, 0, shape.ways).bound(row, 0, shape.tile.rows).update().unroll(along);
        if (shape.tile.rows == 1) {
            // One column at a time, with dY's strip in registers. The other order runs out of pointers.
            products.update().reorder(lane, along, way, row);
        } else {
            products.update().reorder(lane, way, row, along);
        }
        if (is_direct) {
            ahead.compute_at(dots, chunk)
                .store_in(Halide::MemoryType::Register)
                .bound(line, 0, shape.strip / line_floats)
                .unroll(line);
        }
        for (Stage stage : {Stage(products), products.update()}) {
            stage.vectorize(lane).unroll(way).unroll(row);
        }
    }

private:
    struct Panel {
        Func loaded;
        Func packed;  // (lane, vector, feature of the task, strip, task)
        Strides strides;
        Expr whole;
    };

    /** The last vector moves back to end with the batch, and zeroes the samples that it would repeat. */
    Func add_panel(const std::string &name, const Operand &operand, const Expr &origin) {
        Panel panel{Func(name + "_loaded"), Func(name + "_panel"), operand.strides, operand.batch >= lanes};
        const Expr first = (strip * vectors + vector) * lanes;
        const Expr shifted = is_direct ? first + lane : min(first, operand.batch - lanes) + lane;
        const Expr its_feature = min(likely(origin + feature), operand.features - 1);
        panel.loaded(lane, vector, feature, strip, task) =
            operand.at(select(panel.whole, shifted, max(shifted, 0)), its_feature);
        panel.packed(lane, vector, feature, strip, task) =
            select(shifted >= first, panel.loaded(lane, vector, feature, strip, task), 0.0F);
        return panels.emplace_back(panel).packed;
    }

    /** Sums each product's lanes. Vectors fold two at a time by interleaving within each four lanes, which takes
     * fewer and cheaper shuffles than horizontal adds. */
    void define_fold() {
        const auto product = [&](const Expr &its_lane, const Expr &its_entry) -> Expr {
            return products(its_lane, its_entry % shape.ways, its_entry / shape.ways, chunk, strip, task);
        };
        const auto add_halves = [&](const std::function<Expr(int, int)> &each) {
            return lane_by_lane(lane, lanes, [&](int i) { return each(i, 0); }) +
                   lane_by_lane(lane, lanes, [&](int i) { return each(i, 2); });
        };
        pairs(lane, group, chunk, strip, task) =
            add_halves([&](int i, int half) { return product(i / 4 * 4 + i % 4 / 2 + half, 2 * group + i % 2); });
        quads(lane, group, chunk, strip, task) = add_halves([&](int i, int half) -> Expr {
            return pairs(i / 4 * 4 + i % 2 + half, 2 * group + i % 4 / 2, chunk, strip, task);
        });
        Expr sum = 0.0F;
        for (int first = 0; first < lanes; first += 4) {
            sum += lane_by_lane(entry, entries,
                                [&](int i) -> Expr { return quads(first + i % 4, i / 4, chunk, strip, task); });
        }
        folded(entry, chunk, strip, task) = sum;
    }

    KernelShape shape;
    int lanes;
    int vectors;
    int entries;  // of a chunk
    bool is_direct;
    Halide::MemoryType scratch;
    Var lane{"lane"}, vector{"vector"}, feature{"feature"}, way{"way"}, row{"row"}, entry{"entry"}, group{"group"},
        line{"line"}, chunk{"chunk"}, strip{"strip"}, task{"task"};
    Func dots, products{"products"}, pairs{"pairs"}, quads{"quads"}, folded{"folded"}, ahead{"ahead"};
    std::vector<Panel> panels;
    RDom along, strips;
};

}  // namespace

void cpu_dots(const DotsJob &job, const Func &result) {
    CpuDots(job, result).schedule();
}

}  // namespace spillway::sparse::stages
