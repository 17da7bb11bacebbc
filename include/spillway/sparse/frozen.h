#ifndef SPILLWAY_SPARSE_FROZEN_H
#define SPILLWAY_SPARSE_FROZEN_H

/** \file
 * A sparse layer for inference, whose weights can't change and so are stored compactly. Link Spillway::Sparse.
 */

#include <spillway/sparse/layer.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

enum class WeightType { Float32, Float16, BFloat16, Int8 };

/** What a frozen layer rounds W to. It has no bearing on the activations' type, and sums are always float32. */
struct WeightFormat {
    WeightType type;
    /** For Int8, how many adjacent columns of a row share a scale, which is their largest magnitude over 127. It must
     * be a power of two from 32, or 0 for the whole row. */
    int scale_columns = 0;
};

/** Holds W only as the forward pass reads it. On a CPU or CUDA that is one copy, for every batch and type of
 * activations, but for the few layers that docs/embedding.md lists. Any number of threads may use it at once. Copies
 * share everything. */
class FrozenLayer {
public:
    /** Each packs W, and keeps nothing of its arguments. With no format, W is rounded to `options.type`. `values` is
     * [1, entries], of any type, which spares a copy in float32. Int8 refuses Inf and NaN. */
    // @{
    explicit FrozenLayer(const Matrix &weights, const LayerOptions &options = {});
    FrozenLayer(const Matrix &weights, const LayerOptions &options, WeightFormat format);
    FrozenLayer(const Pattern &pattern, const Tensor &values, const LayerOptions &options, WeightFormat format);
    // @}

    /** These work as Layer's functions of the same names do. */
    // @{
    int inputs() const;
    int outputs() const;
    void forward(const Tensor &x, Tensor &y, const Epilogue &epilogue = {}, const Context &context = {}) const;
    void wait(const Context &context = {}) const;
    Plan plan(int batch, Layout layout = Layout::BatchMajor) const;
    int64_t packed_bytes() const;
    // @}

    /** Unpacks W as it was rounded, with its explicit zeros. */
    Matrix weights() const;

    /** Like `plan` above, but for activations of another type than the options'. */
    Plan plan(int batch, Layout layout, Type type) const;

    /** Moves W to the context's GPU now, which the first pass there would otherwise do, and wait for. */
    void upload(const Context &context = {}) const;

    /** The schedules that `forced` takes for activations of this type, beside Automatic. Only CUDA has any. */
    std::vector<Schedule> schedules(Type type) const;
    /** A copy of the layer that uses this schedule in place of the planner's choice. It shares W with this one. */
    FrozenLayer forced(Schedule schedule) const;

    /** Whether a dense library should beat `forward` on this device, although it has to take W from `dense_rows`. That
     * takes many samples, and a layer that is hardly sparse, or 16-bit activations and instructions for them. */
    bool dense_is_faster(int batch, Type type) const;

    /** Fills each sample of `rows` with a row of W, from `first` on, and with zeros where that has no entry. */
    void dense_rows(int first, Tensor &rows, const Context &context = {}) const;

    /** Corrects a Y that a dense library computed from `dense_rows`. Multiplying by W's zeros spreads Inf and NaN to
     * outputs that should not have them, so this computes again each sample that has either in X. Where the layer has
     * `schedules`, it does not wait for the GPU. */
    void mend(const Tensor &x, Tensor &y, const Epilogue &epilogue = {}, const Context &context = {}) const;

    // Declared so that a moved-from layer stays whole.
    FrozenLayer(const FrozenLayer &) = default;
    FrozenLayer &operator=(const FrozenLayer &) = default;

private:
    struct Contents;
    std::shared_ptr<const Contents> contents;
    Schedule forced_schedule = Schedule::Automatic;
};

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
