// The generators of the layer's SpMM and SDDMM kernels. Each declares the arguments and the epilogue, and then calls
// the stages that the kernel's record names, so one generator serves every shape and device.

#include "dots.h"
#include "layer_generator.h"
#include "product.h"
#include "sparse/pack/gpu_shape.h"
#include "sparse/plan/scratch.h"

namespace spillway::sparse::stages {
namespace {

/** Y = relu(X Wᵀ + bias). Given W's transpose and no epilogue, it is gradA. */
class ProductGenerator : public LayerGenerator<ProductGenerator> {
public:
    Input<Buffer<int32_t, 3>> segments{"segments"};
    Input<Buffer<void, 1>> columns{"columns"};
    Input<Buffer<void, 1>> values{"values"};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Input<int> outputs{"outputs"};
    Input<int> band_height{"band_height", 1, 1, 1 << 16};
    Input<int> bands_per_task{"bands_per_task", 1, 1, most_bands_per_task};
    Input<int> slab_columns{"slab_columns", 1, 1, INT32_MAX};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        columns.set_type(column_type(kernel_shape()));
        values.set_type(stored_type(value_type()));
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = kernel_shape();
        const Var position("position");
        Func weights("weights");
        weights(position) = widen(values(position), value_type(), get_target());
        const auto finish = [this](const Expr &sum, const Expr & /*sample*/, const Expr &row) {
            return narrowed(rectify(sum + bias(row), relu));
        };
        record().product_stages({packed_matrix(segments, columns, weights, shape), operand(x), allow_strides(y),
                                 outputs, band_height, bands_per_task, finish, processor(), shape, scratch(),
                                 slab_columns},
                                y);

        start_at_zero({segments, columns, values, bias});
        segments.dim(1).set_stride(segment::fields(shape));
        y.dim(0).set_extent(x.dim(0).extent());
        require_vectors(x, shape);
        require_vectors(y, shape);
        if (shape.is_direct && !shape.has_panel) {
            x.dim(0).set_stride(1);
        }
    }
};

/** The same on a frozen layer's narrow values. An extern stage widens a band's part of a slab into the pool, so one
 * kernel serves every type of them. */
class WideningGenerator : public LayerGenerator<WideningGenerator> {
public:
    Input<Buffer<int32_t, 3>> segments{"segments"};
    Input<Buffer<uint16_t, 1>> columns{"columns"};
    Input<const void *> values{"values"};
    Input<int> unpacked_size{"unpacked_size", 1, 1, INT32_MAX};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Input<int> bands_per_task{"bands_per_task", 1, 1, most_bands_per_task};
    Input<int> slab_columns{"slab_columns", 1, 1, INT32_MAX};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = kernel_shape();
        PackedMatrix w = packed_matrix(segments, columns, Func(), shape);
        w.unpacked.define_extern("spillway_widen_segments", {Expr(values)}, Float(32), 3, NameMangling::C);
        w.unpacked_size = unpacked_size;
        const auto finish = [this](const Expr &sum, const Expr & /*sample*/, const Expr &row) {
            return narrowed(rectify(sum + bias(row), relu));
        };
        record().product_stages({w, operand(x), allow_strides(y), y.dim(1).extent(), shape.band_rows, bands_per_task,
                                 finish, processor(), shape, scratch(), slab_columns},
                                y);

        start_at_zero({segments, columns, bias});
        segments.dim(1).set_stride(segment::fields(shape));
        y.dim(0).set_extent(x.dim(0).extent());
    }
};

/** dYᵀ X at the entries of some chunks. */
class DotsGenerator : public LayerGenerator<DotsGenerator> {
public:
    Input<Buffer<int32_t, 2>> chunks{"chunks"};
    Input<Buffer<void, 2>> x{"x"};    // (sample, input)
    Input<Buffer<void, 2>> dy{"dy"};  // (sample, output)
    Input<int> first_row{"first_row"};
    Input<int> first_column{"first_column"};
    Input<Buffer<int32_t, 2>> task_origins{"task_origins"};
    Input<int> task_rows{"task_rows", 1, 1, INT32_MAX};
    Input<int> task_columns{"task_columns", 1, 1, INT32_MAX};
    Input<int> parts{"parts", 1, 1, INT32_MAX};

    Output<Buffer<float, 3>> dots{"dots"};

    void configure() {
        x.set_type(stored_type(storage));
        dy.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = kernel_shape();
        const PackedChunks w{chunks, chunks.dim(1).extent(), first_row, first_column};
        const SharedChunks tasks{task_origins,
                                 (chunks.dim(1).extent() - chunks_ahead) / task_origins.dim(1).extent(),
                                 task_rows,
                                 task_columns,
                                 task_origins.dim(1).extent(),
                                 parts};
        Func sums("dots");
        record().dots_stages({w, tasks, operand(x), operand(dy), processor(), shape, scratch()}, sums);
        dots = sums;

        start_at_zero({chunks, task_origins, dots});
        chunks.dim(1).set_stride(processor().is_gpu && shape.has_panel ? gpu::block_threads : chunk::fields(shape));
        dots.dim(1).set_stride(shape.depth * values_per_step(shape));
        if (processor().is_gpu && shape.has_panel) {
            dots.dim(2).set_stride(dots.dim(2).stride() / 4 * 4);
        }
        dy.dim(0).set_extent(x.dim(0).extent());
        require_vectors(x, shape);
        require_vectors(dy, shape);
        if (shape.is_direct) {
            dy.dim(0).set_stride(1);
        }
        if (shape.is_direct && !shape.has_panel) {
            x.dim(0).set_stride(1);
        }
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::ProductGenerator, sparse_product)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::WideningGenerator, sparse_widening)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::DotsGenerator, sparse_dots)
