#include "dots.h"
#include "layer_generator.h"
#include "product.h"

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
    Input<int> bands_per_task{"bands_per_task", 1, 1, 1 << 22};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        columns.set_type(kernel_shape().columns_per_word == 1 ? Halide::Int(32) : Halide::UInt(64));
        values.set_type(stored_type(storage));
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = kernel_shape();
        const Var position("position");
        Func weights("weights");
        weights(position) = widened(values(position));
        const PackedMatrix w{segments,
                             columns,
                             weights,
                             segments.dim(1).extent(),
                             segments.dim(2).extent(),
                             columns.dim(0).extent() / (shape.ways / shape.columns_per_word)};
        const auto finish = [this](const Expr &sum, const Expr &feature) {
            return narrowed(rectify(sum + bias(feature), relu));
        };
        if (variant == Variant::Direct) {
            y = direct_cpu_product(w, operand(x), outputs, band_height, finish, processor(), shape, bands_per_task);
            start_at_zero({y});
        } else if (is_by_warps(variant)) {
            y = warp_gpu_product(w, operand(x), outputs, finish, variant, shape);
            allow_strides(y);
            require_quads(y);
        } else {
            const Strides output = allow_strides(y);
            const Product product = processor().is_gpu
                                        ? gpu_product(w, operand(x), output, variant, shape)
                                        : cpu_product(w, operand(x), output, processor(), shape, bands_per_task);
            const Var sample("sample");
            const Var feature("feature");
            y(sample, feature) = finish(product.at(sample, feature), feature);
            product.schedule(y);
        }

        start_at_zero({segments, columns, values, bias});
        segments.dim(1).set_stride(segment::fields(shape));
        y.dim(0).set_extent(x.dim(0).extent());
        require_quads(x);
    }

private:
    KernelShape kernel_shape() const {
        return product_shape(processor(), variant, tile());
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

    Output<Buffer<float, 3>> dots{"dots"};

    void configure() {
        x.set_type(stored_type(storage));
        dy.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = dots_shape(processor(), variant, tile());
        const PackedChunks w{chunks, chunks.dim(1).extent(), first_row, first_column};
        Func sums("dots");
        if (processor().is_gpu) {
            define_gpu_dots(sums, w, operand(x), operand(dy), variant, shape);
        } else {
            const ChunkTasks tasks{task_origins, (chunks.dim(1).extent() - chunks_ahead) / task_origins.dim(1).extent(),
                                   task_rows, task_columns};
            define_cpu_dots(sums, w, tasks, operand(x), operand(dy), processor().lanes, variant, shape);
        }
        dots = sums;

        start_at_zero({chunks, task_origins, dots});
        chunks.dim(1).set_stride(chunk::fields(shape));
        dots.dim(1).set_stride(shape.ways * shape.tile.rows);
        dy.dim(0).set_extent(x.dim(0).extent());
        require_quads(x);
        require_quads(dy);
        if (variant == Variant::Direct) {
            dy.dim(0).set_stride(1);
        }
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::ProductGenerator, sparse_product)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::DotsGenerator, sparse_dots)
