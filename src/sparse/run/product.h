#ifndef SPILLWAY_SPARSE_RUN_PRODUCT_H
#define SPILLWAY_SPARSE_RUN_PRODUCT_H

/** \file
 * Forward and gradA: W's pattern in the order that a kernel wants, and the calls to that kernel.
 */

#include "sparse/pack/segments.h"
#include "sparse/plan/planner.h"
#include "sparse/run/loan.h"

namespace spillway::sparse {

/** Never changes. The values are kept apart from it, since they do. */
class PackedProduct {
public:
    /** A frozen format takes no new values, so it has to be given them here, in `frozen_values`. */
    PackedProduct(const Matrix &weights, const Format &chosen);

    int64_t bytes() const;

    /** All zeros. */
    std::shared_ptr<Storage> new_values() const;

    /** The same in a Loan's memory, which pack_values fills only on a GPU. */
    // @{
    int64_t value_bytes() const;
    Argument as_values(const Argument &memory) const;
    // @}

    void pack_values(LayerCall &call, int threads, const Matrix &weights, const Argument &to) const;

    /** The operands have been checked, and Y is not empty. */
    void run(LayerCall &call, const Choice &choice, const Argument &values, const Tensor &x, const Epilogue &epilogue,
             Tensor &y) const;

    /** These two are only for a frozen format. */
    // @{
    Matrix unpack(int rows, int group_columns) const;
    void upload(const LayerCall &call) const;
    // @}

    std::shared_ptr<const Storage> frozen_values;

private:
    PackedProduct(const Matrix &weights, const Format &chosen, Segments segments);

    void copy_spans(int band, const float *weights, float *values) const;
    void run_kernel(LayerCall &call, const Choice &choice, const Argument &values, const Argument &x,
                    const Argument &bias, bool relu, const Argument &y) const;

    Format format;
    Segments counts;
    int value_count;
    Storage fields;
    std::unique_ptr<Storage> columns;
    Storage no_bias;
    /** Where the values come from. A format has one of these. */
    // @{
    std::unique_ptr<Storage> entries;
    std::vector<EntrySpan> spans;
    std::vector<bool> is_stored;
    // @}
};

}  // namespace spillway::sparse

#endif
