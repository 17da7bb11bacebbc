#ifndef SPILLWAY_GENERATORS_LAYER_GENERATOR_H
#define SPILLWAY_GENERATORS_LAYER_GENERATOR_H

#include "numbers.h"

namespace spillway::sparse::stages {

/** What the layer's generators share. src/sparse/kernels.h calls them, and says what they take. */
template<typename T>
class LayerGenerator : public spillway::Generator<T> {
public:
    Halide::GeneratorParam<Type> storage{
        "storage",
        Type::Float32,
        {{"Float32", Type::Float32}, {"Float16", Type::Float16}, {"BFloat16", Type::BFloat16}}};
    Halide::GeneratorParam<Variant> variant{"variant",
                                            Variant::Wide,
                                            {{"Wide", Variant::Wide},
                                             {"Narrow", Variant::Narrow},
                                             {"Lanes", Variant::Lanes},
                                             {"Staged", Variant::Staged},
                                             {"Direct", Variant::Direct},
                                             {"Slim", Variant::Slim},
                                             {"Warps", Variant::Warps},
                                             {"NarrowWarps", Variant::NarrowWarps}}};
    Halide::GeneratorParam<int> block_rows{"block_rows", 1, 1, INT32_MAX};
    Halide::GeneratorParam<int> block_columns{"block_columns", 1, 1, INT32_MAX};

protected:
    Block tile() const {
        return tile_of({block_rows, block_columns}, variant);
    }

    Processor processor() const {
        return processor_of(this->get_target());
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

    /** A constraint, since Halide forgets the alignment that a specialization proves. */
    void require_quads(Halide::OutputImageParam buffer) const {
        if (processor().is_gpu && needs_quads(variant)) {
            buffer.dim(0).set_stride(1).dim(1).set_stride(buffer.dim(1).stride() / 4 * 4);
        }
    }

    Operand operand(const Halide::ImageParam &buffer) const {
        const Var sample("sample");
        const Var feature("feature");
        Func values(buffer.name() + "_values");
        values(sample, feature) = widened(buffer(sample, feature));
        return {values, buffer.dim(0).extent(), buffer.dim(1).extent(), allow_strides(buffer), buffer.parameter()};
    }
};

}  // namespace spillway::sparse::stages

#endif
