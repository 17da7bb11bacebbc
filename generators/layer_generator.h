#ifndef SPILLWAY_GENERATORS_LAYER_GENERATOR_H
#define SPILLWAY_GENERATORS_LAYER_GENERATOR_H

/** \file
 * The base of the generators whose kernels the library carries. A generator is told only a kernel's name, type and
 * block, and finds the rest in that kernel's record (src/sparse/plan/kernel.h), which the planner and the packer read
 * too. The base also adds the extra lowering passes of cpu/tuning.h or gpu/wide_accesses.h.
 */

#include "cpu/tuning.h"
#include "gpu/bounded_loops.h"
#include "gpu/wide_accesses.h"
#include "numbers.h"

namespace spillway::sparse::stages {

inline const std::map<std::string, Type> &type_names() {
    static const std::map<std::string, Type> names = {
        {"Float32", Type::Float32}, {"Float16", Type::Float16}, {"BFloat16", Type::BFloat16}};
    return names;
}

/** What the layer's generators share. */
template<typename T>
class LayerGenerator : public spillway::Generator<T> {
public:
    /** Its name in the table of kernels. */
    Halide::GeneratorParam<std::string> kernel{"kernel", ""};
    Halide::GeneratorParam<Type> storage{"storage", Type::Float32, type_names()};
    Halide::GeneratorParam<int> block_rows{"block_rows", 1, 1, INT32_MAX};
    Halide::GeneratorParam<int> block_columns{"block_columns", 1, 1, INT32_MAX};

protected:
    const KernelRecord &record() const {
        return kernel_named(kernel);
    }

    KernelShape kernel_shape() const {
        return record().shape(processor(), {block_rows, block_columns});
    }

    Processor processor() const {
        Processor found = processor_of(this->get_target());
        found.is_tuned = !found.is_gpu || this->get_target().has_feature(Halide::Target::CUDA);
        return found;
    }

    Halide::Pipeline build_pipeline() override {
        // With a bound, ptxas spills a few of these kernels' registers in order to fit more blocks.
        this->spillway_options.launch_bounds = false;
        Halide::Pipeline built = spillway::Generator<T>::build_pipeline();
        if (processor().is_tuned && processor().is_gpu) {
            drop_tests_of_bounds(built);
            widen_accesses(built);
        } else if (processor().is_tuned && record().shape != nullptr) {
            // Pinning an address helps only a load that is an FMA's operand. A tile's loads serve several FMAs, and so
            // are not.
            const KernelShape shape = kernel_shape();
            tune(built, this->get_target(), shape.strip > 1 && shape.tile.rows * shape.tile.columns == 1);
        }
        return built;
    }

    /** The memory type for panels and partial sums. On a GPU, Spillway keeps them in shared memory while they fit. */
    Halide::MemoryType scratch() const {
        return processor().is_gpu ? Halide::MemoryType::Auto : spillway::MemoryType::Global;
    }

    /** The type that W's packed values are stored in. */
    sparse::Type value_type() const {
        return kernel_shape().has_wide_values ? sparse::Type::Float32 : storage.value();
    }

    Expr widened(const Expr &stored) const {
        return widen(stored, storage, this->get_target());
    }

    Expr narrowed(const Expr &value) const {
        return narrow(value, storage, this->get_target());
    }

    static void start_at_zero(const std::vector<Halide::OutputImageParam> &buffers) {
        for (Halide::OutputImageParam buffer : buffers) {
            for (int d = 0; d < buffer.dimensions(); d++) {
                buffer.dim(d).set_min(0);
            }
        }
    }

    /** Lets a (sample, feature) buffer have any strides. */
    Strides allow_strides(Halide::OutputImageParam buffer) const {
        start_at_zero({buffer});
        buffer.dim(0).set_stride(Expr());
        return strides_of(buffer);
    }

    Operand operand(const Halide::ImageParam &buffer) const {
        const Var sample("sample");
        const Var feature("feature");
        Func values(buffer.name() + "_values");
        values(sample, feature) = widened(buffer(sample, feature));
        return {values,
                buffer.dim(0).extent(),
                buffer.dim(1).extent(),
                allow_strides(buffer),
                buffer.parameter(),
                buffer,
                [this](const Expr &stored) { return widened(stored); }};
    }
};

}  // namespace spillway::sparse::stages

#endif
