#ifndef SPILLWAY_SPARSE_FROZEN_H
#define SPILLWAY_SPARSE_FROZEN_H

/** \file
 * A layer for inference. Link Spillway::Sparse.
 */

#include <spillway/sparse/layer.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

/** Holds W only as the forward pass reads it: one packed copy, and a second once a batch under 32 wants it.
 * Any number of threads may use it at once. Copies share everything. */
class FrozenLayer {
public:
    /** Packs W, rounded to `options.type`, and keeps no other copy. */
    explicit FrozenLayer(const Matrix &weights, const LayerOptions &options = {});

    /** These are as in Layer. */
    // @{
    int inputs() const;
    int outputs() const;
    void forward(const Tensor &x, Tensor &y, const Epilogue &epilogue = {}, const Context &context = {}) const;
    void wait(const Context &context = {}) const;
    Plan plan(int batch, Layout layout = Layout::BatchMajor) const;
    int64_t packed_bytes() const;
    // @}

    /** Unpacks W, with its explicit zeros. */
    Matrix weights() const;

    // Declared so that a moved-from layer stays whole.
    FrozenLayer(const FrozenLayer &) = default;
    FrozenLayer &operator=(const FrozenLayer &) = default;

private:
    struct Contents;
    std::shared_ptr<const Contents> contents;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
