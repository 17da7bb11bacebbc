#ifndef SPILLWAY_SPARSE_RUN_CSR_LAYER_H
#define SPILLWAY_SPARSE_RUN_CSR_LAYER_H

/** \file
 * The layer as a framework needs it, where W is three arrays that anything may write to between calls. It is exported
 * for the Python package alone.
 *
 * The packed kernels are right only for the pattern that they were made from, and the host can't compare a GPU's
 * indices with that without waiting. So on CUDA the device compares them in each pass. If they differ, slow kernels
 * that read the arrays as they are compute the result again, and the host is left word to make a new layer.
 */

#include <spillway/sparse/layer.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** The addresses of W's int32 offsets and columns, on the layer's device. There are as many as its pattern has. */
struct CsrIndices {
    uint64_t offsets;
    uint64_t columns;
};

/** Any number of threads may use one at once. Its matrices are views, on its pattern. */
class CsrLayer {
public:
    /** For the CPU or CUDA. On a CPU, the caller sees to it that the indices are the pattern's. */
    CsrLayer(const Pattern &pattern, Device device, Block block);

    /** Whether a pass on CUDA has found other indices. It may be some time after that pass was called. */
    bool is_stale() const;

    /** These are as in Layer. */
    // @{
    void forward(CsrIndices indices, const Matrix &w, const Tensor &x, const std::optional<Tensor> &bias, Tensor &y,
                 const Context &context) const;
    void grad_a(CsrIndices indices, const Matrix &w, const Tensor &dy, Tensor &dx, const Context &context) const;
    void grad_w(CsrIndices indices, const Tensor &x, const Tensor &dy, Matrix &dw, const Context &context) const;
    // @}

    /** These let a dense library run the passes, and are as in FrozenLayer. They read the indices as they are, and
     * neither W nor the operands may be empty. `mend` is for forward or gradA, and `sample_rows` takes dW's entries
     * from a band of dense float32 rows. */
    // @{
    bool dense_is_faster(int batch, Type type) const;
    void dense_rows(CsrIndices indices, const Matrix &w, int first, Tensor &rows, const Context &context) const;
    void mend(Pass pass, CsrIndices indices, const Matrix &w, const Tensor &x, const std::optional<Tensor> &bias,
              Tensor &y, const Context &context) const;
    void sample_rows(CsrIndices indices, int first, const Tensor &rows, Matrix &dw, const Context &context) const;
    // @}

private:
    struct Contents;
    std::shared_ptr<const Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
