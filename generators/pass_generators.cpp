#include "dots.h"
#include "layer_generator.h"
#include "product.h"

namespace spillway::sparse::stages {
namespace {

/** Y = relu(X Wᵀ + bias). Given W's transpose and no epilogue, it is gradA. */
class ProductGenerator : public LayerGenerator<ProductGenerator> {
public:
    Input<Buffer<int32_t, 3>> segments{"segments"};
    Input<Buffer<int32_t, 1>> columns{"columns"};
    Input<Buffer<void, 1>> values{"values"};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> relu{"relu"};
    Input<int> bands_per_task{"bands_per_task", 1, 1, 1 << 22};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        values.set_type(stored_type(storage));
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const KernelShape shape = product_shape(processor(), variant, tile());
        const Var position("position");
        Func weights("weights");
        weights(position) = widened(values(position));
        const PackedMatrix w{segments, columns, weights, segments.dim(1).extent(),
                             columns.dim(0).extent() / shape.ways};
        const Strides output = allow_strides(y);
        const Product product = processor().is_gpu
                                    ? gpu_product(w, operand(x), output, variant, shape)
                                    : cpu_product(w, operand(x), output, processor(), shape, bands_per_task);
        const Var sample("sample");
        const Var feature("feature");
        y(sample, feature) = narrowed(rectify(product.at(sample, feature) + bias(feature), relu));

        start_at_zero({segments, columns, values, bias});
        segments.dim(1).set_stride(segment::fields(shape));
        y.dim(0).set_extent(x.dim(0).extent());
        require_quads(x);
        product.schedule(y);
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
    Input<int> strip_vectors{"strip_vectors", 1, 1, 1024};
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
            const ChunkTasks tasks{task_origins, chunks_per_task(), task_rows, task_columns, strip_vectors};
            define_cpu_dots(sums, w, tasks, operand(x), operand(dy), shape);
        }
        dots = sums;

        start_at_zero({chunks, task_origins, dots});
        chunks.dim(1).set_stride(1 + shape.ways);
        dots.dim(1).set_stride(shape.ways * shape.tile.rows);
        dy.dim(0).set_extent(x.dim(0).extent());
        require_quads(x);
        require_quads(dy);
    }

private:
    Expr chunks_per_task() const {
        return (chunks.dim(1).extent() - 1) / task_origins.dim(1).extent() + 1;
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::ProductGenerator, sparse_product)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::DotsGenerator, sparse_dots)
