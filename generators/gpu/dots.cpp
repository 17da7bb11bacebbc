// gradW (SDDMM) on a GPU, reading X and dY straight from global memory. It needs no panel, unlike patches.cpp. Several
// neighbouring threads share a chunk: each sums some of the samples, so that their loads coalesce on feature-major
// operands, and then their sums are added. With a strip of one sample, a thread has a chunk to itself.

#include "dots.h"

#include "gpu/scratch.h"

namespace spillway::sparse::stages {
namespace {

using Halide::Stage;

class GpuDots {
public:
    GpuDots(const DotsJob &job, Func output)
        : shape(job.shape), lanes(std::min(shape.strip, gpu_processor.lanes)), parts(shape.strip / lanes),
          memory(for_small_funcs(job.scratch)), dots(std::move(output)) {
        const PackedChunks &w = job.w;
        const Operand &x = job.x;
        const Operand &dy = job.dy;
        const bool wide = shape.loads == Loads::Samples;
        const Expr index = min(chunk, w.count - 1);
        const Expr its_row = min(w.first_row + w.chunks(0, index) + row, dy.features - 1);
        const Expr its_column =
            min(w.first_column + w.chunks(sparse::chunk::first_column(shape) + way, index), x.features - 1);
        strips = RDom(0, (x.batch - 1) / shape.strip + 1, "strips");
        const Expr first = (strips * parts + part) * lanes;
        const Expr sample = x.within_batch(first, lane, wide);
        const Expr counts = (wide ? first : first + lane) < x.batch;
        products(lane, way, row, part, chunk) = 0.0F;
        products(lane, way, row, part, chunk) +=
            select(counts, dy.at(sample, its_row) * x.at(sample, its_column), 0.0F);

        Expr of_thread = 0.0F;
        for (int each = 0; each < lanes; each++) {
            of_thread += products(each, entry % shape.ways, entry / shape.ways, part, chunk);
        }
        folded(entry, part, chunk) = of_thread;

        Expr of_chunk = 0.0F;
        for (int each = 0; each < parts; each++) {
            of_chunk += folded(entry, each, chunk);
        }
        dots(entry, chunk, task) = of_chunk;
    }

    void schedule() {
        const Var block("block");
        const Var in_block("in_block");
        const Var thread("thread");
        const int entries = shape.ways * shape.tile.rows;
        const int chunks = threads / parts;
        dots.bound(entry, 0, entries)
            .bound(task, 0, 1)
            .split(chunk, block, in_block, chunks, TailStrategy::GuardWithIf)
            .gpu_blocks(block)
            .never_partition_all();
        if (parts == 1) {
            dots.unroll(entry).rename(in_block, thread).gpu_threads(thread);
            products.compute_at(dots, thread);
        } else {
            // Neighbouring threads split a dot product, so that their loads coalesce.
            dots.fuse(entry, in_block, thread).gpu_threads(thread);
            folded.compute_at(dots, block).store_in(memory).bound_extent(chunk, chunks);
            folded.unroll(entry).fuse(part, chunk, thread).gpu_threads(thread);
            products.compute_at(folded, thread);
        }
        products.store_in(Halide::MemoryType::Register).update().reorder(lane, way, row, strips);
        for (Stage stage : {Stage(products), products.update()}) {
            stage.vectorize(parts == 1 ? way : lane).unroll(parts == 1 ? lane : way).unroll(row);
        }
    }

private:
    static constexpr int threads = 128;
    KernelShape shape;
    int lanes;
    int parts;                  // of a dot product, each with a thread
    Halide::MemoryType memory;  // where they meet
    Var lane{"lane"}, way{"way"}, row{"row"}, part{"part"}, entry{"entry"}, chunk{"chunk"}, task{"task"};
    Func dots, products{"products"}, folded{"folded"};
    RDom strips;
};

}  // namespace

void gpu_dots(const DotsJob &job, const Func &result) {
    GpuDots(job, result).schedule();
}

}  // namespace spillway::sparse::stages
