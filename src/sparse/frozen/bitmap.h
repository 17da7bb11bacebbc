#ifndef SPILLWAY_SPARSE_FROZEN_BITMAP_H
#define SPILLWAY_SPARSE_FROZEN_BITMAP_H

/** \file
 * The form of a frozen layer that is only moderately sparse, on a CPU: W's nonzeros in row order, and one bit for each
 * element to say where they go. At such densities the bits take less memory than column indices would.
 *
 * For a few samples, the values are shuffled into their lanes and multiplied as a dense row. With more samples,
 * multiplying by the zeros would cost too much, so a kernel unpacks the nonzeros to the pool, one band and slab at a
 * time (generators/bitmap_generator.cpp).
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

    /** The floats between one sample's inputs and the next's. The extra line keeps samples off one another's cache
     * sets. */
    int64_t sample_floats() const {
        return w.row_bytes * 8 + line_floats;
    }

    const int group_rows;
    const FrozenValues values;
    const std::vector<int32_t> offsets;
    std::vector<uint8_t> bits;
    frozen::Bitmap w;
    /** The most nonzeros in any `bitmap_band_rows` adjacent rows. */
    int most_band_entries = 0;
};

}  // namespace spillway::sparse

#endif
