#ifndef SPILLWAY_SPARSE_FROZEN_VALUES_H
#define SPILLWAY_SPARSE_FROZEN_VALUES_H

/** \file
 * W's values, rounded to a frozen layer's own type.
 */

#include <spillway/sparse/frozen.h>

#include "sparse/frozen/layout.h"

namespace spillway::sparse {

/** Throws if it names no type, or scales that its type can't have. */
void check_format(WeightFormat format);

size_t value_bytes(WeightType type);

/** Of an array of that type, before any scale. */
float stored_value(WeightType type, const void *array, int64_t index);

class FrozenValues {
public:
    /** In the pattern's order. `given` is [1, entries]. */
    FrozenValues(const Pattern &pattern, const Tensor &given, WeightFormat format);

    /** Puts the value of each of these entries in its position, or zero for -1. */
    void reorder(const std::vector<int32_t> &entries);

    /** The row and the column say which scale it has. */
    float at(int64_t position, int row, int column) const;

    frozen::Values view() const;
    int64_t bytes() const;

private:
    WeightType type;
    int scale_shift;
    int64_t scales_per_row = 0;
    std::vector<uint8_t> stored;
    std::vector<float> scales;
};

}  // namespace spillway::sparse

#endif
