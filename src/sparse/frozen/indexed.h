#ifndef SPILLWAY_SPARSE_FROZEN_INDEXED_H
#define SPILLWAY_SPARSE_FROZEN_INDEXED_H

/** \file
 * The form of a frozen layer that is very sparse, on a CPU: each nonzero's value in W's own type, and a 16-bit column.
 * A bitmap takes as long to read however empty it is, while this takes time only for the nonzeros. They are in the
 * order of pack/segments.h, so larger batches can reuse the stages of the training kernels.
 */

#include "sparse/frozen/product.h"
#include "sparse/frozen/values.h"
#include "sparse/pack/segments.h"

namespace spillway::sparse {

class IndexedProduct : public FrozenProduct {
public:
    /** The most columns that W may have, over all groups together. Padding takes the column after the last. */
    static constexpr int most_columns = UINT16_MAX;

    IndexedProduct(const Pattern &pattern, FrozenValues rounded, const LayerOptions &chosen, BackEnd back_end);

    int64_t bytes() const override;
    Matrix unpack() const override;

private:
    FrozenPlan plan_in_place(int batch) const override;
    FrozenPlan plan_with(const Build &build, int batch, Layout layout, int threads) const override;
    void run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;
    void run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;

    /** The floats that one sample's inputs take in one slab, with the zeros after them. */
    int slab_floats() const {
        return (w.slab_columns / frozen::word_columns + 1) * frozen::word_columns;
    }

    FrozenValues values;
    const Census census;
    int partition_columns;
    /** Only its counts and fields are kept. */
    Segments segments;
    std::vector<uint16_t> columns;
    frozen::Indexed w;
    /** The most values that any band has in any one slab. */
    int most_part_values = 0;
};

}  // namespace spillway::sparse

#endif
