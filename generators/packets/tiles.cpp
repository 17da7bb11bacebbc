// A frozen layer's product (SpMM) on CUDA, for tens of samples. Looking up each entry's inputs would take too long, so
// a block rebuilds a dense tile of W in shared memory, a slab at a time, and each of its warps multiplies a part of the
// tile's columns on tensor cores. Last, the block adds up the warps' sums, always in the same order.

#include "gpu/scratch.h"
#include "packets/tile.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {
namespace {

using gpu::warp_threads;

/** Every block reads all of X, so fewer rows would load more of that than of W. */
constexpr int height = 32;
constexpr int warps = 16;
constexpr int threads = warps * warp_threads;

/** The rows and samples of one mma, the tensor cores' matrix multiply-add. */
constexpr int mma_rows = 16;
constexpr int mma_samples = 8;
/** Four threads load a vector each of a row of W, or of a sample, which serves two mma. The order of the columns within
 * those is not the one that the PTX manual draws, but it is the same for W and X, so their product is too. */
constexpr int vector_columns = 8;
constexpr int run_columns = 4 * vector_columns;
constexpr int runs_per_warp = packet::slab_columns / run_columns / warps;

/** Y = relu(X Wᵀ + bias), where W has X's 16-bit type. */
class TilesGenerator : public PacketGenerator<TilesGenerator> {
public:
    Input<Buffer<uint16_t, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Output<Buffer<uint16_t, 2>> y{"y"};  // (sample, output)

    void generate() {
        const Packets w = packets();
        const Operand input = aligned_operand(x);
        samples = kernel_shape().strip;
        // Only then does ptxas keep the kernel of 16 samples to the registers with which two blocks fit. That of 32
        // takes more than that, so a multiprocessor holds one of its blocks.
        spillway_options.launch_bounds = true;
        multiply(w, input);
        const Func total = sum_over_warps();

        const Expr sample = min(strip * samples + sample_of_output(), input.batch - 1);
        const Expr row = min(band * height + thread % height, rows - 1);
        Func kept =
            without_spread(w, input, {round, thread, strip, band}, sample, row, total(round, thread, strip, band));
        const RDom out(0, samples * height / threads, 0, threads, 0, (rows - 1) / height + 1, 0,
                       (input.batch - 1) / samples + 1, "out");
        const auto at_out = [&](const Expr &e) {
            return Halide::Internal::substitute(
                {{round.name(), out.x}, {thread.name(), out.y}, {band.name(), out.z}, {strip.name(), out.w}}, e);
        };
        y(Var("sample"), Var("feature")) = Halide::undef<uint16_t>();
        y(at_out(sample), at_out(row)) = finished(kept(out.x, out.y, out.w, out.z)[0], bias(at_out(row)), relu);
        start_at_zero({bias});
        allow_strides(y);

        // Samples and rows past the end repeat the last, and store the same bits as it does.
        y.update().allow_race_conditions().gpu_threads(out.y).gpu_blocks(out.z, out.w).never_partition_all();
        each_block.set({y, out.z});
        each_output.set({y, out.x});
        kept.compute_at(each_output);
    }

private:
    Expr sample_of_output() const {
        return round * (threads / height) + thread / height;
    }

    void multiply(const Packets &w, const Operand &input) {
        const Var element("element");
        const Var run("run");
        const Var slab("slab");
        const Expr group = thread % warp_threads / 4;
        const Expr vector = (thread / warp_threads * runs_per_warp + run) * 4 + thread % 4;

        Func tile = dense_tile(w, storage, height, threads, true);
        Func of_w("of_w");
        of_w(element, down, run, thread, slab, band) =
            cast<uint32_t>(tile(vector * vector_columns + element, down * 8 + group, slab, band));
        // Past X's last column the tile has only zeros, so any of X's values will do.
        const Expr in_x =
            min(slab * (packet::slab_columns / vector_columns) + vector, input.features / vector_columns - 1);
        Func of_x("of_x");
        of_x(element, across, run, thread, slab, strip) = cast<uint32_t>(input.stored(
            min(strip * samples + across * mma_samples + group, input.batch - 1), in_x * vector_columns + element));

        const RDom step(0, 2, 0, runs_per_warp, 0, slabs, "step");
        const auto pair_of = [&](const Func &source, int word, const Expr &which, const Expr &last) {
            const auto at = [&](int half) {
                return source(step.x * 4 + word * 2 + half, which, step.y, thread, step.z, last);
            };
            return at(0) | at(1) << 16;
        };
        const auto so_far = [&](int word) { return sums(across, down, thread, strip, band)[word]; };
        const std::string type = storage == sparse::Type::Float16 ? "f16" : "bf16";
        sums(across, down, thread, strip, band) = {0.0F, 0.0F, 0.0F, 0.0F};
        sums(across, down, thread, strip, band) = ptx_tuple(
            "mma.sync.aligned.m16n8k16.row.col.f32." + type + "." + type + ".f32",
            {pair_of(of_w, 0, down * 2, band), pair_of(of_w, 0, down * 2 + 1, band), pair_of(of_w, 1, down * 2, band),
             pair_of(of_w, 1, down * 2 + 1, band), pair_of(of_x, 0, across, strip), pair_of(of_x, 1, across, strip),
             so_far(0), so_far(1), so_far(2), so_far(3)});

        sums.compute_at(each_block).store_in(Halide::MemoryType::Register).bound(thread, 0, threads);
        sums.bound(across, 0, samples / mma_samples).bound(down, 0, height / mma_rows);
        hold_one_of(sums, {strip, band});
        sums.unroll(across).unroll(down).gpu_threads(thread);
        sums.update().reorder(across, down, step.x, step.y, thread, step.z).gpu_threads(thread).never_partition_all();
        sums.update().unroll(across).unroll(down).unroll(step.x).unroll(step.y);
        tile.compute_at(sums, step.z);
        // X is loaded for all of a warp's runs at once, since it comes from farther away.
        of_x.compute_at(sums, thread).bound(run, 0, runs_per_warp).unroll(run).unroll(across);
        of_w.compute_at(sums, step.y).bound_extent(run, 1).unroll(down);
        for (Func loaded : {of_w, of_x}) {
            loaded.store_in(Halide::MemoryType::Register).bound(element, 0, vector_columns).vectorize(element);
            hold_one_of(loaded, {thread, slab, loaded.args().back()});
        }
    }

    Func sum_over_warps() {
        const Var word("word");
        Func parts("parts");
        parts(thread, word, across, down, strip, band) = mux(word, Tuple(sums(across, down, thread, strip, band)));
        parts.compute_at(each_block).store_in(Halide::MemoryType::GPUShared).bound(thread, 0, threads);
        parts.bound(word, 0, 4).bound(across, 0, samples / mma_samples).bound(down, 0, height / mma_rows);
        hold_one_of(parts, {strip, band});
        parts.reorder(word, across, down, thread).unroll(word).unroll(across).unroll(down).gpu_threads(thread);

        const Expr row = thread % height;
        const Expr sample = sample_of_output();
        const RDom warp(0, warps, "warp");
        Func total("total");
        total(round, thread, strip, band) +=
            parts(warp * warp_threads + row % 8 * 4 + sample % mma_samples / 2, row % mma_rows / 8 * 2 + sample % 2,
                  sample / mma_samples, row / mma_rows, strip, band);
        total.compute_at(each_output).store_in(Halide::MemoryType::Register).update().unroll(warp);
        hold_one_of(total, {round, thread, strip, band});
        return total;
    }

    int samples = 0;
    Var across{"across"}, down{"down"}, round{"round"}, thread{"thread"}, strip{"strip"}, band{"band"};
    Func sums{"sums"};
    Halide::LoopLevel each_block, each_output;
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::TilesGenerator, sparse_packet_tiles)
