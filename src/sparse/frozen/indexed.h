#ifndef SPILLWAY_SPARSE_FROZEN_INDEXED_H
#define SPILLWAY_SPARSE_FROZEN_INDEXED_H

/** \file
 * W as narrow values and columns, in the order in which a layer in training walks its slabs. It suits a sparser layer
 * than a bitmap does, since reading that takes as long however empty it is.
 */

#include "sparse/frozen/product.h"
#include "sparse/frozen/values.h"
#include "sparse/pack/segments.h"

namespace spillway::sparse {

class IndexedProduct : public FrozenProduct {
public:
    /** Of all groups together. Padding takes the column after the last. */
    static constexpr int most_columns = UINT16_MAX;

    IndexedProduct(const Pattern &pattern, FrozenValues rounded, const LayerOptions &chosen, BackEnd back_end);

    int64_t bytes() const override;
    Matrix unpack() const override;

private:
    FrozenPlan plan_in_place(int batch) const override;
    FrozenPlan plan_with(const Build &build, int batch, Layout layout, int threads) const override;
    void run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;
    void run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;

    /** Of one sample's inputs in one slab, and the zeros after them. */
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
    /** The values of any band in any slab. */
    int most_part_values = 0;
};

}  // namespace spillway::sparse

#endif
