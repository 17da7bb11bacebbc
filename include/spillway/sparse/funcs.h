#ifndef SPILLWAY_SPARSE_FUNCS_H
#define SPILLWAY_SPARSE_FUNCS_H

/** \file
 * The layer's passes as stages of your own JIT pipeline. Link Spillway::SparseFuncs.
 *
 \code
 LayerFuncs layer(weights, target);
 Func out = layer.forward(x, batch, [&](Expr sum, Var sample, Var output) { return tanh(sum + bias(output)); });
 spillway::enable(out);
 out.realize({batch, weights.pattern().rows()}, target);
 \endcode
 */

#include <functional>
#include <memory>

#include <spillway/sparse/matrix.h>
#include <spillway/sparse/tensor.h>
#include <spillway/spillway.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

struct FuncsOptions {
    /** As in LayerOptions. */
    // @{
    Block block;
    int groups = 1;
    // @}
    /** Which dimension of the inputs and results is adjacent in memory. It only guides the schedule. */
    Layout layout = Layout::FeatureMajor;
    /** Where the kernels keep their copies of the operands, and their partial sums. On a GPU, Auto keeps them in shared
     * memory while they fit. */
    Halide::MemoryType scratch = MemoryType::Global;
};

/** Operands are Funcs of (sample, feature), from 0, which are inlined where the kernels read them unless you schedule
 * them. Results are float32, are scheduled for the target, and must be computed from 0. */
class LayerFuncs {
public:
    /** What becomes of each sum before it is stored. It may return any type. */
    using Finish = std::function<Halide::Expr(Halide::Expr sum, Halide::Var sample, Halide::Var feature)>;

    LayerFuncs(const Matrix &weights, const Halide::Target &target, const FuncsOptions &options = {});

    LayerFuncs(LayerFuncs &&other) noexcept;
    LayerFuncs &operator=(LayerFuncs &&other) noexcept;
    ~LayerFuncs();

    /** `forward` returns a Func of (sample, output), and `grad_a` one of (sample, input). */
    // @{
    Halide::Func forward(const Halide::Func &x, const Halide::Expr &batch, const Finish &finish = {});
    Halide::Func grad_a(const Halide::Func &dy, const Halide::Expr &batch, const Finish &finish = {});
    // @}

    /** Returns a Func of one dimension, with the gradient of each entry in the pattern's order. */
    Halide::Func grad_w(const Halide::Func &x, const Halide::Func &dy, const Halide::Expr &batch);

    /** Gives new values, or a new pattern of the same shape, to every Func made here. Nothing recompiles. */
    void set_weights(const Matrix &weights);

private:
    struct Contents;
    std::unique_ptr<Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
