// Kernels that read W directly from a caller's CSR arrays. They need no packed copy, and so can't be stale when a
// framework changes those arrays. They unpack W for a dense library, check the indices against a packed copy's, and
// compute results again when that check fails (sparse/run/csr_layer.h). The indices may have changed since they were
// validated, so each is clamped.
//
// On a GPU a block has a row or a sample. A CPU runs the same loops on one thread.

#include "layer_generator.h"
#include "sparse/pack/gpu_shape.h"

namespace spillway::sparse::stages {
namespace {

using gpu::block_threads;
using Halide::RVar;
using Halide::Stage;

template<typename T>
class CsrGenerator : public LayerGenerator<T> {
public:
    Halide::GeneratorInput<Halide::Buffer<int32_t, 1>> offsets{"offsets"};
    Halide::GeneratorInput<Halide::Buffer<int32_t, 1>> indices{"indices"};

protected:
    Expr rows() const {
        return offsets.dim(0).extent() - 1;
    }

    Expr entries() const {
        return indices.dim(0).extent();
    }

    Expr start_of(const Expr &row) const {
        return clamp(pure_load(offsets, {row}), 0, entries());
    }

    Expr column_of(const Expr &entry, const Expr &columns) const {
        return clamp(pure_load(indices, {entry}), 0, columns - 1);
    }

    /** Deals a row's entries out to `sharers` threads in turn. Ends the loop `round` once `sharer` has had all of its
     * entries, and returns the entry for that round. */
    Expr share_row(RDom &domain, const RVar &round, const Expr &sharer, int sharers, const Expr &row) {
        this->start_at_zero({offsets, indices});
        const Expr first = start_of(row) + sharer;
        // An RDom's bounds can't depend on data. Halide turns this predicate into the loop's bound, given the `min`.
        domain.where(round < min((start_of(row + 1) - first + sharers - 1) / sharers, entries()));
        return unsafe_promise_clamped(first + round * sharers, 0, entries() - 1);
    }

    /** Rounds a value of W as a pass on activations of this type does. */
    Expr rounded(const Expr &value) const {
        return this->widened(this->narrowed(value));
    }

    void spread(Stage stage, const Halide::VarOrRVar &thread, const Halide::VarOrRVar &block) const {
        stage.never_partition_all();
        if (this->processor().is_gpu) {
            stage.allow_race_conditions().gpu_threads(thread).gpu_blocks(block);
        }
    }
};

class CsrUnpackGenerator : public CsrGenerator<CsrUnpackGenerator> {
public:
    Input<Buffer<float, 1>> values{"values"};
    Output<Buffer<void, 2>> dense{"dense"};  // (row, column)

    void configure() {
        dense.set_type(stored_type(storage));
    }

    void generate() {
        const Var row("row");
        const Var column("column");
        const Var round("round");
        RDom each(0, entries(), 0, block_threads, 0, rows(), "each");
        const Expr entry = share_row(each, each.x, each.y, block_threads, each.z);
        dense(row, column) = cast(stored_type(storage), 0);
        dense(each.z, column_of(entry, dense.dim(1).extent())) = narrowed(values(entry));
        start_at_zero({values});
        allow_strides(dense);

        Func result = dense;
        result.split(column, round, column, block_threads, TailStrategy::GuardWithIf).reorder(round, column, row);
        spread(result, column, row);
        spread(result.update(), each.y, each.z);
    }
};

class CsrSampleGenerator : public CsrGenerator<CsrSampleGenerator> {
public:
    Input<Buffer<float, 2>> dense{"dense"};  // (row, column)
    Output<Buffer<float, 1>> values{"values"};

    void generate() {
        RDom each(0, entries(), 0, block_threads, 0, rows(), "each");
        const Expr entry = share_row(each, each.x, each.y, block_threads, each.z);
        values(Var("entry")) = Halide::undef<float>();
        values(entry) = dense(each.z, column_of(entry, dense.dim(1).extent()));
        start_at_zero({values});
        allow_strides(dense);
        spread(values.update(), each.y, each.z);
    }
};

/** Sets both outputs to `mark` if the indices are not the kept ones, and otherwise leaves them alone. */
class CsrCompareGenerator : public CsrGenerator<CsrCompareGenerator> {
public:
    Input<Buffer<int32_t, 1>> kept{"kept"};  // the offsets, and then the indices
    Input<int> mark{"mark"};
    Output<Buffer<void, 0>> marks{"marks", {Int(32), Int(32)}};

    void generate() {
        constexpr int at_once = 8;
        RDom each(0, at_once, 0, block_threads, 0, max(entries(), rows()) / (at_once * block_threads) + 1, "each");
        const Expr position = (each.z * at_once + each.x) * block_threads + each.y;
        const Expr row = min(position, rows());
        const Expr entry = min(position, entries() - 1);
        each.where(((offsets(row) ^ kept(row)) | (indices(entry) ^ kept(rows() + 1 + entry))) != 0);
        // The value names the domain, or Halide would not loop over it.
        const Expr value = mark + min(each.x, 0);
        marks() = {Halide::undef<int32_t>(), Halide::undef<int32_t>()};
        marks() = {value, value};
        start_at_zero({offsets, indices, kept});
        spread(marks.update().unroll(each.x), each.y, each.z);
    }
};

/** The base of the kernels that compute a pass again. They write only the samples whose flag in `chosen` is set. There
 * are usually none, and then each block ends at once. */
template<typename T>
class CsrPassGenerator : public CsrGenerator<T> {
public:
    Halide::GeneratorInput<Halide::Buffer<int32_t, 1>> chosen{"chosen"};

protected:
    Expr is_chosen(const Expr &sample) {
        chosen.dim(0).set_min(0).set_stride(Expr());
        return pure_load(chosen, {sample}) != 0;
    }
};

class CsrForwardGenerator : public CsrPassGenerator<CsrForwardGenerator> {
public:
    Input<Buffer<float, 1>> values{"values"};
    Input<Buffer<void, 2>> x{"x"};  // (sample, input)
    Input<Buffer<float, 1>> bias{"bias"};
    Input<bool> has_bias{"has_bias"};
    Output<Buffer<void, 2>> y{"y"};  // (sample, output)

    void configure() {
        x.set_type(stored_type(storage));
        y.set_type(stored_type(storage));
    }

    void generate() {
        const Operand input = operand(x);
        const Var sample("sample");
        const Var row("row");
        RDom step(0, entries(), "step");
        const Expr entry = share_row(step, step.x, 0, 1, min(row, rows() - 1));
        Func sum("sum");
        sum(sample, row) += rounded(values(entry)) * input.at(sample, column_of(entry, input.features));

        RDom out(0, (rows() - 1) / block_threads + 1, 0, block_threads, 0, input.batch, "out");
        out.where(is_chosen(out.z));
        out.where(out.x * block_threads + out.y < rows());
        const Expr its_row = unsafe_promise_clamped(out.x * block_threads + out.y, 0, rows() - 1);
        y(sample, row) = Halide::undef(stored_type(storage));
        y(out.z, its_row) =
            narrowed(sum(out.z, its_row) + select(has_bias, bias(min(its_row, bias.dim(0).max())), 0.0F));
        start_at_zero({values, bias});
        allow_strides(y);

        spread(y.update(), out.y, out.z);
        sum.compute_at(y, out.x).bound_extent(sample, 1).bound_extent(row, 1).update().never_partition_all();
    }
};

/** A block has some of a sample's columns, and adds W's rows to them one after another, so the order is fixed. */
class CsrGradAGenerator : public CsrPassGenerator<CsrGradAGenerator> {
public:
    Input<Buffer<float, 1>> values{"values"};
    Input<Buffer<void, 2>> dy{"dy"};   // (sample, output)
    Output<Buffer<void, 2>> dx{"dx"};  // (sample, input)

    void configure() {
        dy.set_type(stored_type(storage));
        dx.set_type(stored_type(storage));
    }

    void generate() {
        constexpr int width = 4096;
        const Operand gradient = operand(dy);
        const Expr columns = dx.dim(1).extent();
        const Var place("place");
        const Var slab("slab");
        const Var sample("sample");
        RDom step(0, entries(), 0, block_threads, 0, rows(), "step");
        step.where(step.z < min(select(is_chosen(sample), rows(), 0), rows()));
        const Expr entry = share_row(step, step.x, step.y, block_threads, step.z);
        const Expr column = column_of(entry, columns);
        step.where(column / width == slab);
        // As a stage of its own, it also brings the barrier that keeps one row's additions from the next one's.
        const Var row("row");
        Func of_row("of_row");
        of_row(row, sample) = gradient.at(sample, row);
        Func sums("sums");
        sums(place, slab, sample) = 0.0F;
        sums(column % width, slab, sample) += rounded(values(entry)) * of_row(step.z, sample);

        RDom out(0, width / block_threads, 0, block_threads, 0, (columns - 1) / width + 1, 0, gradient.batch, "out");
        const Expr its_place = out.x * block_threads + out.y;
        out.where(is_chosen(out.w));
        out.where(out.z * width + its_place < columns);
        dx(sample, place) = Halide::undef(stored_type(storage));
        dx(out.w, unsafe_promise_clamped(out.z * width + its_place, 0, columns - 1)) =
            narrowed(sums(its_place, out.z, out.w));
        start_at_zero({values});
        allow_strides(dx);

        spread(dx.update(), out.y, out.w);
        sums.compute_at(dx, out.z).bound(place, 0, width).bound_extent(slab, 1).bound_extent(sample, 1);
        sums.update().never_partition_all();
        if (processor().is_gpu) {
            const Var round("round");
            of_row.compute_at(sums, step.z).store_in(Halide::MemoryType::GPUShared);
            sums.store_in(Halide::MemoryType::GPUShared)
                .split(place, round, place, block_threads)
                .reorder(round, place);
            sums.gpu_threads(place).update().allow_race_conditions().gpu_threads(step.y);
        }
    }
};

/** All of dW, if every sample is chosen. */
class CsrGradWGenerator : public CsrPassGenerator<CsrGradWGenerator> {
public:
    Input<Buffer<void, 2>> x{"x"};    // (sample, input)
    Input<Buffer<void, 2>> dy{"dy"};  // (sample, output)
    Output<Buffer<float, 1>> dw{"dw"};

    void configure() {
        x.set_type(stored_type(storage));
        dy.set_type(stored_type(storage));
    }

    void generate() {
        const Operand input = operand(x);
        const Operand gradient = operand(dy);
        const Var row("row");
        const Var place("place");
        const RDom sample(0, input.batch, "sample");
        // It goes by the place within a row, since Halide can't tell that an entry's own number is a single point.
        Func dot("dot");
        const Expr column = column_of(clamp(start_of(row) + place, 0, entries() - 1), input.features);
        dot(row, place) += input.at(sample, column) * gradient.at(sample, row);

        RDom each(0, entries(), 0, block_threads, 0, rows(), "each");
        // A flag that is the same for every block would be read by the host.
        each.where(is_chosen(min(each.z, chosen.dim(0).max())));
        const Expr entry = share_row(each, each.x, each.y, block_threads, each.z);
        dw(Var("entry")) = Halide::undef<float>();
        dw(entry) = dot(each.z, each.x * block_threads + each.y);
        start_at_zero({dw});

        spread(dw.update(), each.y, each.z);
        dot.compute_at(dw, each.x).update().never_partition_all();
    }
};

}  // namespace
}  // namespace spillway::sparse::stages

HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrUnpackGenerator, sparse_csr_unpack)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrSampleGenerator, sparse_csr_sample)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrCompareGenerator, sparse_csr_compare)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrForwardGenerator, sparse_csr_forward)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrGradAGenerator, sparse_csr_grad_a)
HALIDE_REGISTER_GENERATOR(spillway::sparse::stages::CsrGradWGenerator, sparse_csr_grad_w)
