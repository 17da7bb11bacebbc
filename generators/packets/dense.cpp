// The two kernels that let a dense library stand in for a frozen layer's own on CUDA. One expands rows of W from
// packets, for the library to multiply. The other *mends* the result: a dense product spreads Inf and NaN through W's
// zeros, so it computes the samples that hold either again, from the nonzeros alone.

#include "packets/tile.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {
namespace {

/** Writes all of W, with its zeros. The tile spares global memory from being written twice, and in single values. */
class UnpackGenerator : public PacketGenerator<UnpackGenerator> {
public:
    Output<Buffer<void, 2>> dense{"dense"};  // (row, column)

    void configure() {
        dense.set_type(stored_type(storage));
    }

    void generate() {
        using gpu::block_threads;
        constexpr int height = gpu::block_warps;
        Func tile = dense_tile(packets(), storage, height, block_threads, false);
        RDom out({{0, height},
                  {0, packet::slab_columns / block_threads},
                  {0, block_threads},
                  {0, slabs},
                  {0, (rows - 1) / height + 1}},
                 "out");
        const Expr in_slab = out[1] * block_threads + out[2];
        const Expr last_column = dense.dim(1).max();
        // Rows past the last repeat it.
        const Expr row = min(out[4] * height + out[0], rows - 1);
        out.where(out[3] * packet::slab_columns + in_slab <= last_column);
        dense(Var("row"), Var("column")) = Halide::undef(stored_type(storage));
        dense(row, unsafe_promise_clamped(out[3] * packet::slab_columns + in_slab, 0, last_column)) =
            tile(in_slab, out[0], out[3], out[4]);
        allow_strides(dense);

        const Halide::RVar block("block");
        dense.update().allow_race_conditions().unroll(out[0]).gpu_threads(out[2]);
        dense.update().fuse(out[3], out[4], block).gpu_blocks(block).never_partition_all();
        tile.compute_at(dense, block);
    }
};

/** Computes the chosen samples of Y again, from W's own entries. A block has one sample, and usually ends at once. */
class MendGenerator : public PacketGenerator<MendGenerator> {
public:
    Input<Buffer<int32_t, 1>> chosen{"chosen"};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        using gpu::block_threads;
        const Operand input = operand(x);
        const Var sample("sample");
        const Var row("row");
        Func sum =
            row_sum(packets(), input, {sample, row}, sample, min(row, rows - 1), Halide::Internal::const_true(), 0.0F);

        RDom out(0, (rows - 1) / block_threads + 1, 0, block_threads, 0, input.batch, "out");
        out.where(pure_load(chosen, {out.z}) != 0);
        out.where(out.x * block_threads + out.y < rows);
        const Expr its_row = unsafe_promise_clamped(out.x * block_threads + out.y, 0, rows - 1);
        y(sample, row) = Halide::undef(stored_type(storage));
        y(out.z, its_row) = narrowed(rectify(sum(out.z, its_row)[0] + bias(its_row), relu));
        start_at_zero({chosen, bias});
        allow_strides(y);

        y.update().allow_race_conditions().gpu_threads(out.y).gpu_blocks(out.z).never_partition_all();
        sum.compute_at(y, out.x);
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::UnpackGenerator, sparse_packet_unpack)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::MendGenerator, sparse_packet_mend)
