// A frozen layer's product (SpMM) on CUDA, for a few samples. A block copies the samples to shared memory. Each of its
// warps then streams a row of W, a packet for each thread, looks up the inputs, and adds up its threads' sums by
// shuffles. At such a batch most of the work is reading W, which this does once, with coalesced loads.

#include "gpu/scratch.h"
#include "packets/reader.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {
namespace {

using gpu::warp_threads;

/** Y = relu(X Wᵀ + bias). Samples and rows past the end repeat the last, so every thread of a warp always takes part.
 */
class RowsGenerator : public PacketGenerator<RowsGenerator> {
public:
    /** A short row has half or a quarter of a warp, or most of the work would be starting and ending it. */
    Input<int> sharer_bits{"sharer_bits", 5, packet::least_sharer_bits, 5};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
        // A panel that leaves room for only one block on a multiprocessor is still far better than one in the pool.
        spillway_options.shared_limit = INT32_MAX;
    }

    void generate() {
        const Packets w = packets();
        const Operand input = aligned_operand(x);
        samples = kernel_shape().strip;
        copy_inputs(input);
        sum_row(w, input);
        const Func total = sum_over_warp();

        const Expr sample = sample_at(thread % samples);
        Func kept = without_spread(w, input, {thread, strip, band}, sample, row(), total(0, thread, strip, band));
        const RDom out(0, threads, 0, (rows - 1) / height() + 1, 0, (input.batch - 1) / samples + 1, "out");
        const auto at_out = [&](const Expr &e) {
            return Halide::Internal::substitute({{thread.name(), out.x}, {band.name(), out.y}, {strip.name(), out.z}},
                                                e);
        };
        y(Var("sample"), Var("feature")) = Halide::undef(stored_type(storage));
        y(at_out(sample), at_out(row())) = finished(kept(out.x, out.z, out.y)[0], bias(at_out(row())), relu);
        start_at_zero({bias});
        allow_strides(y);

        // The threads that have one output all store the same bits.
        y.update().allow_race_conditions().gpu_threads(out.x).gpu_blocks(out.y, out.z).never_partition_all();
        each_block.set({y, out.y});
        each_thread.set({y, out.x});
        kept.compute_at(each_thread);
    }

private:
    Expr sharers() const {
        return 1 << cast<uint32_t>(sharer_bits);
    }

    Expr height() const {
        return threads >> cast<uint32_t>(sharer_bits);
    }

    Expr row() const {
        return clamp(band * height() + (thread >> cast<uint32_t>(sharer_bits)), 0, rows - 1);
    }

    Expr sample_at(const Expr &in_strip) const {
        return min(strip * samples + in_strip, x.dim(0).max());
    }

    /** The panel has a column's samples side by side. One sample is widened here, and not at each use. */
    void copy_inputs(const Operand &input) {
        constexpr int width = gpu::copied_features;
        const Var feature("feature");
        const Expr groups = input.features / width;
        Func loaded("loaded");
        const Expr stored = input.stored(
            sample_at(lane), unsafe_promise_clamped(round * threads + thread, 0, groups - 1) * width + feature);
        loaded(feature, lane, round, thread, strip) = samples == 1 ? input.widen(stored) : stored;

        RDom each(0, width * samples, 0, (groups - 1) / threads + 1, 0, threads, "copy");
        each.where(each.y * threads + each.z < groups);
        panel(lane, strip) = Halide::undef(loaded.type());
        panel(unsafe_promise_clamped(each.y * threads + each.z, 0, groups - 1) * (width * samples) + each.x, strip) =
            loaded(each.x / samples, each.x % samples, each.y, each.z, strip);

        panel.compute_at(each_block)
            .store_in(scratch())
            .bound(lane, 0, groups * (width * samples))
            .bound_extent(strip, 1);
        panel.update().allow_race_conditions().vectorize(each.x).gpu_threads(each.z).never_partition_all();
        loaded.compute_at(panel, each.y).store_in(Halide::MemoryType::Register);
        loaded.bound(feature, 0, width).bound(lane, 0, samples).vectorize(feature).unroll(lane);
        hold_one_of(loaded, {round, thread, strip});
    }

    void sum_row(const Packets &w, const Operand &input) {
        const Expr first = w.start(row(), 0) + (thread & (sharers() - 1));
        PacketReader reader(w, {round, thread, band}, first + round * sharers());
        RDom step(0, packet::entries, 0, w.count(), "step");
        step.where(step.y <
                   min((w.start(row(), w.slabs) - first + sharers() - 1) >> cast<uint32_t>(sharer_bits), w.count()));

        const std::vector<Expr> at = {step.y, thread, band};
        const Expr last = input.features / gpu::copied_features * gpu::copied_features - 1;
        const Expr stored = panel(unsafe_promise_clamped(reader.column(step.x, at), 0, last) * samples + lane, strip);
        partial(lane, thread, strip, band) = 0.0F;
        partial(lane, thread, strip, band) +=
            reader.value(step.x, at, row()) * (samples == 1 ? stored : input.widen(stored));

        in_registers(partial, samples);
        partial.update().reorder(lane, step.x, step.y).vectorize(lane).unroll(step.x).never_partition_all();
        reader.compute_at({partial, step.y});
    }

    /** Each exchange halves the samples that a thread has, until it is left with one: its own number modulo their
     * count. */
    Func sum_over_warp() {
        Func sums = partial;
        for (int distance = 1, held = samples; distance < warp_threads; distance *= 2) {
            const Expr is_odd = thread / distance % 2 == 1;
            const Expr even = sums(held > 1 ? lane * 2 : lane, thread, strip, band);
            const Expr odd = sums(held > 1 ? lane * 2 + 1 : lane, thread, strip, band);
            const Expr received = Halide::reinterpret<float>(
                ptx("shfl.sync.bfly.b32", {select(is_odd, even, odd), distance, warp_threads - 1, -1}));
            // Every thread must take part in the exchange, so it is a stage before the one that may ignore it.
            Func other("from_" + std::to_string(distance));
            Func next("across_" + std::to_string(distance));
            other(lane, thread, strip, band) = received;
            const Expr is_of_row =
                distance < 1 << packet::least_sharer_bits ? Halide::Internal::const_true() : distance < sharers();
            next(lane, thread, strip, band) =
                select(is_odd, odd, even) + select(is_of_row, other(lane, thread, strip, band), 0.0F);
            held = std::max(held / 2, 1);
            in_registers(other, held);
            in_registers(next, held);
            sums = next;
        }
        return sums;
    }

    void in_registers(Func sums, int count) {
        sums.compute_at(each_thread).store_in(Halide::MemoryType::Register).bound(lane, 0, count).unroll(lane);
        hold_one_of(sums, {thread, strip, band});
    }

    static constexpr int threads = 512;
    int samples = 0;
    Var lane{"lane"}, round{"round"}, thread{"thread"}, strip{"strip"}, band{"band"};
    Func panel{"panel"}, partial{"partial"};
    Halide::LoopLevel each_block, each_thread;
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::RowsGenerator, sparse_packet_rows)
