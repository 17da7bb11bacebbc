#ifndef SPILLWAY_SPARSE_LAYER_H
#define SPILLWAY_SPARSE_LAYER_H

/** \file
 * A sparse fully connected layer. Needs no libHalide: link Spillway::Sparse.
 */

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <spillway/sparse/context.h>
#include <spillway/sparse/formats.h>
#include <spillway/sparse/matrix.h>
#include <spillway/sparse/plan.h>
#include <spillway/sparse/tensor.h>

#pragma GCC visibility push(default)
namespace spillway::sparse {

struct LayerOptions {
    Device device = Device::Cpu;
    /** The type of activations that `plan` and `schedules` assume. A pass takes any type, if all of its activations
     * have it, and reads W rounded to that. */
    Type type = Type::Float32;
    /** W is made of blocks of this shape. Where one is partly stored, the rest may count as stored
     * zeros in the products, but has no value and no gradient. */
    Block block;
    /** Independent layers of one shape. W stacks them, as [groups * out, in]; X is
     * [batch, groups * in], and Y is [batch, groups * out]. */
    int groups = 1;
    /** Whether the planner may choose Schedule::Dense. */
    bool allow_dense = true;
    /** The most bytes, packed and scratch, that the plan of each pass may take. 0 sets no limit. */
    int64_t memory_budget = 0;
    /** Whether small batches may have packed copies of their own. Their kernels are faster, but the copies take
     * memory, and on a CPU are slower to refresh, so turn it off if W changes between calls. */
    bool allow_small_batch_copies = true;
};

/** What the forward pass does to each sum before it stores it. */
struct Epilogue {
    /** Float32, of shape [1, outputs]. */
    std::optional<Tensor> bias;
    bool relu = false;
};

/** What a gradient does to the values already in its output. */
enum class Write { Replace, Add };

/** Where a pattern change put each entry. */
class PatternChange {
public:
    PatternChange(const Pattern &from, const Pattern &to);

    /** For each entry of the old pattern, its position in the new one, or -1 if it is gone. */
    const std::vector<int32_t> &destinations() const;

    /** Moves values on the old pattern, such as an optimizer's, to the new. New entries are zero. */
    Matrix carry(const Matrix &state) const;

private:
    Pattern old_pattern;
    Pattern new_pattern;
    std::vector<int32_t> positions;
};

/** W is [out, in], X and dX are [batch, in], and Y and dY are [batch, out]. Bad input throws Error
 * before anything is written. Any number of threads may call the const functions at once, while nothing
 * changes W. A pass packs W when it first runs, and again once W has changed. */
class Layer {
public:
    explicit Layer(Matrix weights, const LayerOptions &options = {});

    Layer(Layer &&other) noexcept;
    Layer &operator=(Layer &&other) noexcept;
    ~Layer();

    /** The numbers of features in X and in Y, over all groups together. */
    // @{
    int inputs() const;
    int outputs() const;
    // @}

    /** The next pass sees any change to the values. A matrix assigned here can bring its own pattern, of
     * the same shape. */
    // @{
    Matrix &weights();
    const Matrix &weights() const;
    // @}

    /** Takes a pattern of the same shape. Entries that remain keep their values, and new ones are zero. */
    PatternChange change_pattern(const Pattern &pattern);

    void forward(const Tensor &x, Tensor &y, const Epilogue &epilogue = {}, const Context &context = {}) const;
    void grad_a(const Tensor &dy, Tensor &dx, const Context &context = {}) const;
    /** Computes dYᵀ X at W's entries only. `dw` must have the weights' pattern. */
    void grad_w(const Tensor &x, const Tensor &dy, Matrix &dw, Write write = Write::Replace,
                const Context &context = {}) const;
    /** Computes both gradients. `write` applies to `dw` alone. If it throws, it has written neither, unless a GPU
     * failed meanwhile. */
    void backward(const Tensor &x, const Tensor &dy, Tensor &dx, Matrix &dw, Write write = Write::Replace,
                  const Context &context = {}) const;

    /** Takes `dy` back through the ReLU that gave `y`. The other gradients take the result, `dz`, as
     * their dY. It may be `dy` or `y` itself. */
    void grad_relu(const Tensor &y, const Tensor &dy, Tensor &dz, const Context &context = {}) const;
    /** Sums dY over the batch. `dbias` is float32, of shape [1, outputs]. */
    void grad_bias(const Tensor &dy, Tensor &dbias, Write write = Write::Replace, const Context &context = {}) const;

    /** target = keep * target + scale * source, on the layer's device: a step of SGD, or of momentum.
     * Tensors must be float32. A factor of 0 drops Inf and NaN too. */
    // @{
    void combine(Matrix &target, float keep, const Matrix &source, float scale, const Context &context = {}) const;
    void combine(Tensor &target, float keep, const Tensor &source, float scale, const Context &context = {}) const;
    // @}

    /** Calls `visit` on tiles that cover dYᵀ X once, with the place in W of each one's first value. */
    void dense_gradient(const Tensor &x, const Tensor &dy,
                        const std::function<void(int row, int column, const Dense &tile)> &visit,
                        const Context &context = {}) const;

    /** The `count` entries of dYᵀ X off the pattern that are largest in magnitude, largest first, or all
     * if there are fewer. Of equals, the earlier in W comes first. NaN comes last. */
    Coo largest_gradients(const Tensor &x, const Tensor &dy, int count, const Context &context = {}) const;

    /** A GPU's passes return before they end. Reading a result waits for it, so this is only for timing. */
    void wait(const Context &context = {}) const;

    /** How a pass would run on inputs of this layout. Packs nothing. */
    Plan plan(Pass pass, int batch, Layout layout = Layout::BatchMajor) const;

    /** Whether the planner expects a dense float32 library to beat its own choice. On a GPU, it says so only where
     * that choice is Schedule::Dense. */
    bool dense_is_faster(Pass pass, int batch, Layout layout = Layout::BatchMajor) const;

    /** The schedules that `force` takes, beside Automatic. */
    std::vector<Schedule> schedules(Pass pass) const;

    /** Overrides the planner, until it is given Schedule::Automatic. */
    void force(Pass pass, Schedule schedule);

    /** The bytes that the layer now holds in copies of W that are packed for its kernels. */
    int64_t packed_bytes() const;

private:
    struct Contents;
    Contents &self() const;
    std::unique_ptr<Contents> contents;
};

/** Sets how many threads a pass uses on the CPU, unless its Context says. 0, the default, means one for each core. */
void set_threads(int count);

}  // namespace spillway::sparse
#pragma GCC visibility pop

#endif
