// The product (SpMM) on a GPU. A block computes one band of rows for one strip of the batch, a slab of columns at a
// time. It copies the slab's X to a panel, if the shape has one. Rows are cut into pieces of like length
// (sparse/pack/shares.h), so that the threads have equal work. The threads sum their pieces in registers, and then add
// up each row's pieces in a fixed order, with no atomics. Last, they store the totals in the result's own order, so
// that the stores coalesce.

#include "product.h"

#include "gpu/panel.h"
#include "sparse/pack/shares.h"

namespace spillway::sparse::stages {
namespace {

using Halide::LoopLevel;
using Halide::Stage;

using gpu::block_threads;

class GpuProduct {
public:
    explicit GpuProduct(const ProductJob &given)
        : job(given), shape(job.shape), lanes(shape.lanes), quad(std::min(lanes, gpu_processor.lanes)),
          vectors(gpu::vectors(shape)), sharers(gpu::warp_threads / shape.ways),
          height(job.band_height / gpu::band_step(shape) * gpu::band_step(shape)) {}

    void build(const Func &result) {
        sum_pieces();
        gather_sums();
        add_up_rows();
        store(result);
    }

private:
    Expr way_of(const Expr &its_thread) const {
        return its_thread % gpu::warp_threads / sharers;
    }

    Expr field_of(const Expr &its_thread, const Expr &index) const {
        return job.w.field(index, slab * gpu::block_warps + its_thread / gpu::warp_threads, band);
    }

    /** With a panel, a thread has both vectors, and odd threads take them in the other order, to be in other banks. */
    Expr vector_of(const Expr &its_thread, const Expr &its_turn) const {
        return shape.has_panel ? (its_thread + its_turn) % vectors : its_thread % sharers;
    }

    /** Of X at a column, which for padding is past the last. It must then be zero, even if X holds Inf. */
    Expr input_at(const Expr &column) {
        const Operand &x = job.x;
        if (shape.has_panel) {
            const int step = gpu::panel_step(shape);
            const Expr width = job.slab_columns / step * step;
            panel.emplace(x.stored.type(), shape, std::vector{strip, slab}, width + gpu::banks(shape));
            panel->clear_places(width);
            panel->copy(x, {slab * width, width, width}, 0);
            return x.widen((*panel)(lane, column ^ turn));
        }
        const Expr sample =
            x.within_batch(strip * shape.strip + vector_of(thread, turn) * lanes, lane, shape.loads == Loads::Samples);
        return select(column < x.features, x.at(sample, min(column, x.features - 1)), 0.0F);
    }

    void sum_pieces() {
        const Block tile = shape.tile;
        // A unit is a few steps of one column, or one step of several. Four of those are loaded together.
        const int together = gpu::run_columns(shape);
        const int batches = shape.depth * tile.columns / together;
        const Expr units = job.w.steps / shape.depth;
        // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, given the `min`.
        RDom step(0, together, 0, batches, 0, units, "step");
        step.where(step.z < min(field_of(thread, segment::steps), units));

        const Var index("index");
        const Var batch("batch");
        const Var unit("unit");
        const Expr its_unit = unsafe_promise_clamped(field_of(thread, segment::first_step) + unit, 0, units - 1);
        const auto interleaved = [&](const Expr &run, int length) {
            return (run * shape.ways + way_of(thread)) * length + index;
        };
        Func weights("weights");
        weights(index, batch, unit, thread, slab, band) =
            job.w.values(interleaved(its_unit * batches + batch, together * tile.rows));
        Func words("words");
        words(index, unit, thread, slab, band) =
            job.w.columns(interleaved(its_unit, shape.depth / shape.columns_per_word));

        const Expr in_unit = step.y * together + step.x;
        const Expr word = words(in_unit / tile.columns / shape.columns_per_word, step.z, thread, slab, band);
        const Expr column = shape.has_panel ? Halide::cast<int32_t>(select(in_unit % 2 == 0, word & 0xFFFF, word >> 16))
                                            : word + in_unit % tile.columns;
        partial(lane, turn, row, thread, slab, strip, band) = 0.0F;
        partial(lane, turn, row, thread, slab, strip, band) +=
            weights(step.x * tile.rows + row, step.y, step.z, thread, slab, band) * input_at(column);

        partial.update().reorder(lane, turn, row, step.x, step.y, step.z).unroll(step.x).never_partition_all();
        for (Stage stage : {Stage(partial), partial.update()}) {
            stage.vectorize(lane).unroll(turn).unroll(row);
        }
        if (shape.has_panel) {
            partial.update().unroll(step.y);
        }
        weights.compute_at(partial, step.y)
            .bound(index, 0, together * tile.rows)
            .vectorize(index, together % 2 == 0 ? together : 1)  // Halide's OpenCL gets vectors of three wrong
            .unroll(index);
        words.compute_at(partial, step.z).vectorize(index);
        for (Func stage : {weights, words, partial}) {
            stage.store_in(Halide::MemoryType::Register);
        }
    }

    /** Each piece's sums go to its slot. */
    void gather_sums() {
        const Var slot("slot");
        const RDom put({{0, quad}, {0, vectors / sharers}, {0, shape.tile.rows}, {0, lanes / quad}, {0, block_threads}},
                       "put");
        const Expr its_slot = field_of(put[4], segment::destination(0) + 2 * way_of(put[4]));
        sums(lane, vector, row, slot, plane, slab, strip, band) = Halide::undef<float>();
        sums(put[0], vector_of(put[4], put[1]), put[2], unsafe_promise_clamped(its_slot, 0, gpu::pieces(shape) - 1),
             put[3], slab, strip, band) = partial(put[3] * quad + put[0], put[1], put[2], put[4], slab, strip, band);

        sums.compute_at(each_slab).store_in(for_small_funcs(job.scratch)).bound(slot, 0, gpu::pieces(shape));
        sums.bound(lane, 0, quad)
            .bound(plane, 0, lanes / quad)
            .bound(vector, 0, vectors)
            .bound(row, 0, shape.tile.rows);
        hold_one_of(sums, {slab, strip, band});
        // No two pieces have the same slot, which Halide can't know.
        sums.update()
            .allow_race_conditions()
            .vectorize(put[0])
            .unroll(put[1])
            .unroll(put[2])
            .unroll(put[3])
            .gpu_threads(put[4]);
        partial.compute_at(sums, put[4]);
        if (panel) {
            panel->schedule(each_slab, job.scratch);
        }
    }

    void add_up_rows() {
        const auto first_slot = [&](const Expr &its_row) {
            const Expr tile_row = unsafe_promise_clamped(its_row, 0, gpu::pieces(shape) - 1);
            return job.w.field(segment::source(0) + 2 * (tile_row % shape.ways),
                               slab * gpu::block_warps + tile_row / shape.ways, band);
        };
        const auto row_of = [&](const Expr &its_round, const Expr &its_thread) {
            return its_round * (block_threads / vectors) + its_thread / vectors;
        };
        const Expr tile_row = row_of(round, thread) / shape.tile.rows;
        RDom piece(0, gpu::pieces(shape), "piece");
        piece.where(piece < min(first_slot(tile_row + 1) - first_slot(tile_row), gpu::pieces(shape)));
        const Expr its_slot = unsafe_promise_clamped(first_slot(tile_row) + piece, 0, gpu::pieces(shape) - 1);
        Func of_slab("of_slab");
        of_slab(lane, plane, round, thread, slab, strip, band) +=
            sums(lane, thread % vectors, row_of(round, thread) % shape.tile.rows, its_slot, plane, slab, strip, band);

        const int rounds = static_cast<int>(divide_up(int64_t{shape.band_rows} * vectors, block_threads));
        const Expr slabs = job.w.segments_per_band / gpu::block_warps;
        RDom add({{0, quad}, {0, lanes / quad}, {0, rounds}, {0, block_threads}, {0, slabs}}, "add");
        add.where(row_of(add[2], add[3]) < height);
        const auto total = [&] { return total_at(add[0], add[3] % vectors, row_of(add[2], add[3]), add[1]); };
        totals(lane, vector, row, plane, strip, band) = Halide::undef<float>();
        total() = select(add[4] == 0, 0.0F, total()) + of_slab(add[0], add[1], add[2], add[3], add[4], strip, band);

        totals.compute_at(each_block).store_in(for_small_funcs(job.scratch)).bound(row, 0, gpu::total_rows(shape));
        totals.bound(lane, 0, quad).bound(plane, 0, lanes / quad).bound(vector, 0, vectors);
        hold_one_of(totals, {strip, band});
        totals.update()
            .allow_race_conditions()
            .vectorize(add[0])
            .unroll(add[1])
            .gpu_threads(add[3])
            .never_partition_all();
        of_slab.compute_at(totals, add[2]).store_in(Halide::MemoryType::Register).vectorize(lane).unroll(plane);
        hold_one_of(of_slab, {round, thread});
        of_slab.update().reorder(lane, plane, piece).vectorize(lane).unroll(plane).never_partition_all();
        each_slab.set({totals, add[4]});
    }

    /** Threads that store adjacent features read rows `lanes` apart. A gap after each so many puts those in different
     * banks. */
    Halide::FuncRef total_at(const Expr &its_lane, const Expr &its_vector, const Expr &its_row, const Expr &its_plane) {
        const Expr in_band = unsafe_promise_clamped(its_row, 0, shape.band_rows - 1);
        return totals(its_lane, its_vector, shape.loads == Loads::Features ? in_band + in_band / lanes : in_band,
                      its_plane, strip, band);
    }

    /** Where a thread's store starts, in the strip and in the band. Neighbours store to neighbouring addresses. */
    std::pair<Expr, Expr> corner_of(const Expr &task) const {
        if (shape.loads == Loads::Samples) {
            return {task % vectors * lanes, task / vectors};
        }
        if (shape.loads == Loads::Features) {
            return {task % shape.strip, task / shape.strip * lanes};
        }
        const int run = gpu::band_step(shape);
        const Expr &by_rows = job.output.features_adjacent;
        return {select(by_rows, task / run, task) % shape.strip,
                select(by_rows, task / (run * shape.strip) * run + task % run, task / shape.strip)};
    }

    void store(Func result) {
        const int width = shape.loads == Loads::Singles ? 1 : lanes;
        const Expr &batch = job.x.batch;
        RDom out({{0, width},
                  {0, (height * (shape.strip / width) - 1) / block_threads + 1},
                  {0, block_threads},
                  {0, (batch - 1) / shape.strip + 1},
                  {0, job.w.bands}},
                 "out");
        const auto place_of = [&](const Expr &its_lane, const Expr &its_round, const Expr &its_thread) {
            const auto [in_strip, in_band] = corner_of(its_round * block_threads + its_thread);
            return shape.loads == Loads::Samples ? std::pair(in_strip + its_lane, in_band)
                                                 : std::pair(in_strip, in_band + its_lane);
        };
        const auto [its_sample, its_row] = place_of(lane, round, thread);
        Func ready("ready");
        ready(lane, round, thread, strip, band) =
            total_at(its_sample % quad, its_sample / lanes, its_row, its_sample % lanes / quad);

        const auto [first_sample, first_row] = place_of(0, out[1], out[2]);
        out.where(first_row < min(height, job.rows - out[4] * height) && out[3] * shape.strip + first_sample < batch);
        const auto [in_strip, in_band] = place_of(out[0], out[1], out[2]);
        const Expr sample = unsafe_promise_clamped(out[3] * shape.strip + in_strip, 0, batch - 1);
        const Expr feature = unsafe_promise_clamped(out[4] * height + in_band, 0, job.rows - 1);
        const Expr value = job.finish(ready(out[0], out[1], out[2], out[3], out[4]), sample, feature);
        result(Var("sample"), Var("feature")) = Halide::undef(value.type());
        result(sample, feature) = value;

        result.update().allow_race_conditions().vectorize(out[0]).gpu_threads(out[2]);
        // One axis, since CUDA's others end at 65535 blocks.
        const Halide::RVar block("block");
        result.update().fuse(out[3], out[4], block).gpu_blocks(block).never_partition_all();
        ready.compute_at(result, out[1]).store_in(Halide::MemoryType::Register).bound(lane, 0, width);
        ready.vectorize(lane, std::min(width, quad)).unroll(lane);
        hold_one_of(ready, {round, thread, strip, band});
        each_block.set({result, block});
    }

    ProductJob job;
    KernelShape shape;
    int lanes;
    /** Sums are stored in planes of this many lanes, so that neighbouring threads' are 16 bytes apart. */
    int quad;
    int vectors;
    int sharers;  // threads of each piece
    Expr height;
    Var lane{"lane"}, vector{"vector"}, turn{"turn"}, row{"row"}, thread{"thread"};
    Var plane{"plane"}, round{"round"}, slab{"slab"}, strip{"strip"}, band{"band"};
    std::optional<GpuPanel> panel;
    Func partial{"partial"}, sums{"sums"}, totals{"totals"};
    LoopLevel each_slab, each_block;
};

}  // namespace

void gpu_product(const ProductJob &job, const Func &result) {
    GpuProduct(job).build(result);
}

}  // namespace spillway::sparse::stages
