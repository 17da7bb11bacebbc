#ifndef SPILLWAY_SPARSE_FROZEN_PRODUCT_H
#define SPILLWAY_SPARSE_FROZEN_PRODUCT_H

/** \file
 * What the two CPU forms of a frozen layer (bitmap.h and indexed.h) share. Each has a C++ routine that multiplies a few
 * samples by W as it is stored, and Halide kernels for larger batches. A subclass packs W, and prices and runs each of
 * those. This class picks the cheapest that fits the memory budget.
 */

#include "sparse/frozen/form.h"
#include "sparse/frozen/routines.h"

namespace spillway::sparse {

struct FrozenPlan {
    Schedule schedule = Schedule::Lanes;
    /** In cycles of one core. */
    double cost = 0;
    Scratch scratch = {0, 0};
    /** Null for the routine that sums a few samples with W as it lies. */
    const Build *build = nullptr;
    int task_samples = 1;
    int task_bands = 0;
    int slab_columns = 0;
    /** The most values that a task unpacks at once. */
    int unpacked_size = 0;
};

/** Never changes, and has no lock. As in training, the number of threads has no say in the order of any sum. */
class FrozenProduct : public FrozenForm {
public:
    /** The cheapest that fits the budget, with no more slots than do. Throws if none fits. */
    FrozenPlan choose(int batch, Type type, Layout layout, int threads) const;

    void forward(LayerCall &call, Schedule forced, const Tensor &x, const Epilogue &epilogue, Tensor &y) const override;
    Plan plan(Schedule forced, int batch, Type type, Layout layout) const override;

protected:
    /** Its kernels are the back end's for which `is_mine` holds. */
    FrozenProduct(int rows, const LayerOptions &chosen, BackEnd back_end,
                  const std::function<bool(const KernelRecord &)> &is_mine);

    /** `x` and `y` are (sample, feature), and `bias` is (feature). */
    struct Operands {
        Type type;
        Argument x, bias, y;
        bool relu;
    };

    virtual FrozenPlan plan_in_place(int batch) const = 0;
    virtual FrozenPlan plan_with(const Build &build, int batch, Layout layout, int threads) const = 0;
    virtual void run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const = 0;
    virtual void run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const = 0;

    /** One sample of a (sample, feature) array, from a given feature on. */
    static frozen::Line line_of(const Argument &array, Type type, int64_t sample, int64_t feature = 0);

    void store(const Operands &operands, const float *sums, int64_t sample, int first_row, int rows) const;

    const LayerOptions options;
    const Processor processor;
    const frozen::Routines &routines;
    std::vector<Build> builds;

private:
    const Storage no_bias;
};

}  // namespace spillway::sparse

#endif
