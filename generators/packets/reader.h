#ifndef SPILLWAY_GENERATORS_PACKETS_READER_H
#define SPILLWAY_GENERATORS_PACKETS_READER_H

/** \file
 * What the kernels of a frozen layer on CUDA share: the arguments that hold W, and the stages that decode a packet
 * (sparse/frozen/packet_layout.h) into eight columns and values in registers. It also has the slow, exact sum of one
 * row, to which the kernels fall back when a sum comes out as NaN.
 */

#include <spillway/ptx.h>

#include "layer_generator.h"
#include "sparse/frozen/packet_layout.h"

namespace spillway::sparse::stages {

struct Packets {
    Halide::ImageParam starts, columns, values, scales;
    /** The device addresses of the columns and the values, for prefetching. */
    Expr columns_address, values_address;
    Expr rows, slabs, scale_shift, scales_per_row;
    WeightType type;
    Halide::Target target;

    Expr count() const {
        return columns.dim(0).extent() / 2;
    }

    /** The first packet of a row in a slab. The slab after the last gives the row's end. Halide takes it to be pure. */
    Expr start(const Expr &row, const Expr &slab) const;

    /** A UInt(32) zero that asks for the nth cache line of the values of these packets, and for their columns. Those
     * that are past W's end are left out. */
    Expr prefetch(const Expr &first, const Expr &end, const Expr &line) const;
};

/** Loads and decodes one packet, in registers, for each value of some Vars. Its functions take the entry, which must be
 * unrolled, and the values of those Vars. */
class PacketReader {
public:
    PacketReader(Packets given, const std::vector<Var> &vars, const Expr &packet);

    Expr column(const Expr &entry, const std::vector<Expr> &at) const;
    /** An entry's value as float32. The row says which scale it has. */
    Expr value(const Expr &entry, const std::vector<Expr> &at, const Expr &row) const;
    /** The same value, as it would be stored in a tensor of that type. */
    Expr value_as(Type type, const Expr &entry, const std::vector<Expr> &at, const Expr &row) const;

    void compute_at(const Halide::LoopLevel &level);

private:
    Packets w;
    Func column_words{"column_words"}, value_words{"value_words"}, columns{"entry_columns"};
};

/** A Func of `vars` that one thread computes. Its first value is a row's sum from its own entries where `is_wanted`,
 * and elsewhere `otherwise`. The caller says where it is computed. */
Func row_sum(const Packets &w, const Operand &x, const std::vector<Var> &vars, const Expr &sample, const Expr &row,
             const Expr &is_wanted, const Expr &otherwise);

/** The fast kernels multiply X by zeros that W does not store, which turns an Inf or a NaN there into a NaN in the sum.
 * So they take such a sum again. */
inline Func without_spread(const Packets &w, const Operand &x, const std::vector<Var> &vars, const Expr &sample,
                           const Expr &row, const Expr &sum) {
    return row_sum(w, x, vars, sample, row, is_nan_bits(sum), sum);
}

/** The inputs that hold W, which come before a generator's own. */
template<typename T>
class PacketGenerator : public LayerGenerator<T> {
public:
    Halide::GeneratorInput<Halide::Buffer<int32_t, 1>> starts{"starts"};
    Halide::GeneratorInput<Halide::Buffer<uint32_t, 1>> columns{"columns"};
    Halide::GeneratorInput<Halide::Buffer<uint32_t, 1>> values{"values"};
    Halide::GeneratorInput<Halide::Buffer<float, 1>> scales{"scales"};
    // A kernel can't take a buffer's address, which a prefetch needs.
    Halide::GeneratorInput<uint64_t> columns_address{"columns_address"};
    Halide::GeneratorInput<uint64_t> values_address{"values_address"};
    Halide::GeneratorInput<int> rows{"rows", 1, 1, INT32_MAX};
    Halide::GeneratorInput<int> slabs{"slabs", 1, 1, (1 << packet::column_bits) / packet::slab_columns};
    Halide::GeneratorInput<int> scale_shift{"scale_shift", 30, 0, 30};
    Halide::GeneratorInput<int> scales_per_row{"scales_per_row"};

protected:
    Packets packets() {
        this->start_at_zero({starts, columns, values, scales});
        return {starts, columns, values,      scales,         columns_address,        values_address,
                rows,   slabs,   scale_shift, scales_per_row, this->record().weights, this->get_target()};
    }

    /** What is stored for a sum. These kernels are for GPUs that round to bfloat16 in one instruction. */
    Expr finished(const Expr &sum, const Expr &bias, const Expr &relu) const {
        const Expr value = rectify(sum + bias, relu);
        return this->storage == sparse::Type::BFloat16 ? Halide::cast<uint16_t>(ptx("cvt.rn.bf16x2.f32", {0, value}))
                                                       : this->narrowed(value);
    }

    /** X, whose features are adjacent and in whole, aligned vectors. */
    Operand aligned_operand(const Halide::ImageParam &buffer) const {
        Operand x = this->operand(buffer);
        Halide::OutputImageParam constrained = buffer;
        constrained.dim(1).set_stride(1);
        constrained.dim(0).set_stride(buffer.dim(0).stride() / packet::feature_step * packet::feature_step);
        return x;
    }
};

}  // namespace spillway::sparse::stages

#endif
