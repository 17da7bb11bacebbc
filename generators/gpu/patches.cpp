// gradW (SDDMM) on a GPU, through shared memory. A block takes one patch (sparse/pack/chunks.h) through one part of the
// batch, a strip at a time. It copies the patch's features of X and dY to a panel, so that the many nonzeros which
// share a row or a column load it from global memory once. Each thread then adds to the dot products of one chunk. A
// later kernel adds up the parts of the batch.

#include "dots.h"
#include "gpu/panel.h"

namespace spillway::sparse::stages {

void gpu_patches(const DotsJob &job, const Func &result) {
    constexpr int threads = gpu::block_threads;
    const KernelShape &shape = job.shape;
    const Var lane("lane");
    const Var way("way");
    const Var turn("turn");
    const Var thread("thread");
    const Var strip("strip");
    const Var patch("patch");
    const Var part("part");
    const Var four("four");
    const auto field = [&](const Expr &index, const Expr &its_thread) {
        return pure_load(job.w.chunks, {its_thread, patch * chunk::fields(shape) + index});
    };
    const int vectors = gpu::vectors(shape);
    const Expr &columns = job.tasks.columns;
    constexpr int four_rows = gpu::copied_features;
    const Expr rows = ((field(0, threads - 1) / vectors - columns) / four_rows + 1) * four_rows;
    GpuPanel panel(job.x.stored.type(), shape, {strip, patch}, columns + job.tasks.rows);
    panel.copy(job.x, {job.w.first_column + job.tasks.origins(1, patch), columns, columns}, 0);
    panel.copy(job.dy, {job.w.first_row + job.tasks.origins(0, patch), rows, job.tasks.rows}, columns);
    panel.clear_samples_from(job.x.batch, columns + rows);

    // Each of eight threads starts at another vector, so they are in different banks whatever their places.
    const Expr onward = select(thread % vectors + turn < vectors, turn, turn - vectors);
    Func input("input");
    input(lane, way, turn, thread, strip, patch) = job.x.widen(panel(lane, field(1 + way, thread) + onward));
    Func gradient("gradient");
    gradient(lane, turn, thread, strip, patch) = job.dy.widen(panel(lane, field(0, thread) + onward));

    const RDom each(0, shape.lanes, 0, vectors, "each");
    Func sums("sums");
    sums(way, thread, strip, patch) +=
        gradient(each.x, each.y, thread, strip, patch) * input(each.x, way, each.y, thread, strip, patch);

    const int fours = shape.ways / 4;
    const Expr rounds = (job.x.batch - 1) / (shape.strip * job.tasks.parts) + 1;
    RDom add(0, 4, 0, fours, 0, threads, 0, rounds, "add");
    add.where(field(1, add.z) >= 0);
    Func totals("totals");
    totals(lane, thread, four, patch, part) = 0.0F;
    totals(add.x, add.z, add.y, patch, part) += sums(add.y * 4 + add.x, add.z, part * rounds + add.w, patch);

    const RDom out({{0, 4}, {0, fours}, {0, threads}, {0, job.tasks.count}, {0, job.tasks.parts}}, "out");
    Func dots = result;
    dots(Var("entry"), Var("chunk"), part) = Halide::undef<float>();
    dots(out[2] % fours * 4 + out[0], out[3] * threads + out[1] * (threads / fours) + out[2] / fours, out[4]) =
        totals(out[0], out[2], out[1], out[3], out[4]);

    dots.update().allow_race_conditions().vectorize(out[0]).unroll(out[1]).gpu_threads(out[2]).gpu_blocks(out[3],
                                                                                                          out[4]);
    totals.compute_at(dots, out[3])
        .store_in(for_small_funcs(job.scratch))
        .vectorize(lane)
        .unroll(four)
        .gpu_threads(thread);
    totals.update().vectorize(add.x).unroll(add.y).gpu_threads(add.z).never_partition_all();
    sums.compute_at(totals, add.z).store_in(Halide::MemoryType::Register).unroll(way);
    sums.update().reorder(each.x, way, each.y).unroll(each.x).unroll(way);
    // With that, each load's address is one addition. It would make megabytes of OpenCL's text.
    if (job.processor.is_tuned) {
        sums.update().unroll(each.y);
    }
    hold_one_of(sums, {thread});
    input.compute_at(sums, way).store_in(Halide::MemoryType::Register).vectorize(lane);
    gradient.compute_at(sums, each.y).store_in(Halide::MemoryType::Register).vectorize(lane);
    panel.schedule({totals, add.w}, job.scratch);
}

}  // namespace spillway::sparse::stages
