#ifndef SPILLWAY_SPARSE_FROZEN_BITMAP_H
#define SPILLWAY_SPARSE_FROZEN_BITMAP_H

/** \file
 * W as a bitmap and its values. A few samples are multiplied by every column, with the values shuffled into their
 * lanes. For more, the entries are unpacked into the pool a part at a time.
 */

#include "sparse/frozen/product.h"
#include "sparse/frozen/values.h"

namespace spillway::sparse {

class BitmapProduct : public FrozenProduct {
public:
    BitmapProduct(const Pattern &pattern, FrozenValues rounded, const LayerOptions &chosen, BackEnd back_end);

    int64_t bytes() const override;
    Matrix unpack() const override;

    bool dense_is_faster(int batch, Type type) const override;
    void dense_rows(LayerCall &call, int first, Tensor &to) const override;

private:
    FrozenPlan plan_in_place(int batch) const override;
    FrozenPlan plan_with(const Build &build, int batch, Layout layout, int threads) const override;
    void run_in_place(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;
    void run_kernel(LayerCall &call, const FrozenPlan &plan, const Operands &operands) const override;

    Operands of_group(Operands all, int group) const;
    void sum_samples(LayerCall &call, int threads, const Operands &operands, int first_row, int first_sample,
                     int samples, float *x) const;

    /** Calls `visit` on each column and value, in order. */
    template<typename Visit>
    void visit_row(int row, Visit visit) const;

    /** Of one sample's inputs as float32. The extra line keeps samples off one another's cache sets. */
    int64_t sample_floats() const {
        return w.row_bytes * 8 + line_floats;
    }

    const int group_rows;
    const FrozenValues values;
    const std::vector<int32_t> offsets;
    std::vector<uint8_t> bits;
    frozen::Bitmap w;
    /** Of any `bitmap_band_rows` adjacent rows. */
    int most_band_entries = 0;
};

}  // namespace spillway::sparse

#endif
