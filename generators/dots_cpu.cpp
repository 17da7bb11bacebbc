#include "dots.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class CpuDots {
public:
    CpuDots(Func output, const PackedChunks &w, const ChunkTasks &tasks, const Operand &x, const Operand &dy,
            const KernelShape &kernel)
        : shape(kernel), lanes(shape.strip), vectors(tasks.vectors), dots(std::move(output)) {
        dy_panel = make_panel("dy", dy, w.first_row + tasks.origins(0, task));
        x_panel = make_panel("x", x, w.first_column + tasks.origins(1, task));

        const Expr index = min(task * tasks.chunks + chunk, w.count - 1);
        const Expr its_row = unsafe_promise_clamped(w.chunks(0, index) - tasks.origins(0, task), 0, tasks.rows - 1);
        const Expr its_column =
            unsafe_promise_clamped(w.chunks(1 + way, index) - tasks.origins(1, task), 0, tasks.columns - 1);
        along = RDom(0, vectors, "along");
        products(lane, way, row, chunk, strip, task) = 0.0F;
        products(lane, way, row, chunk, strip, task) += dy_panel.packed(lane, along, its_row + row, strip, task) *
                                                        x_panel.packed(lane, along, its_column, strip, task);

        across = RDom(0, lanes, "across");
        folded(entry, chunk, strip, task) = 0.0F;
        folded(entry, chunk, strip, task) +=
            products(across, entry % shape.ways, entry / shape.ways, chunk, strip, task);

        strips = RDom(0, (x.batch - 1) / (vectors * lanes) + 1, "strips");
        sums(entry, chunk, task) = 0.0F;
        sums(entry, chunk, task) += folded(entry, chunk, strips, task);
        dots(entry, chunk, task) = sums(entry, chunk, task);
    }

    void schedule() {
        dots.bound(entry, 0, shape.ways * shape.tile.rows).vectorize(entry).parallel(task);
        sums.compute_at(dots, task).store_in(MemoryType::Global).vectorize(entry);
        sums.update().reorder(entry, chunk, strips).vectorize(entry);
        for (Panel *panel : {&x_panel, &dy_panel}) {
            panel->packed.compute_at(sums, strips).store_in(MemoryType::Global).bound(lane, 0, lanes);
            panel->loaded.bound(lane, 0, lanes);
            schedule_panel(panel->packed, panel->loaded, lane, vector, feature, panel->strides, panel->whole);
        }

        // All of a chunk's vectors fold together, which takes far fewer shuffles than one at a time.
        folded.compute_at(sums, chunk).store_in(Halide::MemoryType::Register).vectorize(entry);
        folded.update().reorder(across, entry).atomic().vectorize(across).vectorize(entry);
        products.compute_at(sums, chunk).store_in(Halide::MemoryType::Register);
        products.update().reorder(lane, way, row, along);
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
    Panel make_panel(const std::string &name, const Operand &operand, const Expr &origin) const {
        Panel panel{Func(name + "_loaded"), Func(name + "_panel"), operand.strides, operand.batch >= lanes};
        const Expr first = (strip * vectors + vector) * lanes;
        const Expr shifted = min(first, operand.batch - lanes) + lane;
        const Expr its_feature = min(likely(origin + feature), operand.features - 1);
        panel.loaded(lane, vector, feature, strip, task) =
            operand.at(select(panel.whole, shifted, max(shifted, 0)), its_feature);
        panel.packed(lane, vector, feature, strip, task) =
            select(shifted >= first, panel.loaded(lane, vector, feature, strip, task), 0.0F);
        return panel;
    }

    KernelShape shape;
    int lanes;
    Expr vectors;
    Var lane{"lane"}, vector{"vector"}, feature{"feature"}, way{"way"}, row{"row"}, entry{"entry"}, chunk{"chunk"},
        strip{"strip"}, task{"task"};
    Func dots, products{"products"}, folded{"folded"}, sums{"sums"};
    Panel x_panel, dy_panel;
    RDom along, across, strips;
};

}  // namespace

void define_cpu_dots(Func dots, const PackedChunks &w, const ChunkTasks &tasks, const Operand &x, const Operand &dy,
                     const KernelShape &shape) {
    CpuDots(std::move(dots), w, tasks, x, dy, shape).schedule();
}

}  // namespace spillway::sparse::stages
