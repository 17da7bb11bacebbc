#ifndef SPILLWAY_SPARSE_FROZEN_VALUES_H
#define SPILLWAY_SPARSE_FROZEN_VALUES_H

/** \file
 * W's values, rounded to the type that a frozen layer stores them in. Int8 values also have a scale for each row, or
 * for each group of its columns. Every form is packed from these, so W is rounded the same way on every device.
 */

#include <spillway/sparse/frozen.h>

#include "sparse/frozen/layout.h"

namespace spillway::sparse {

/** Throws if it names no type, or scales that its type can't have. */
void check_format(WeightFormat format);

size_t value_bytes(WeightType type);

/** Reads one element of an array of that type, without applying any scale. */
float stored_value(WeightType type, const void *array, int64_t index);

class FrozenValues {
public:
    /** Rounds the values, and keeps them in the pattern's order. `given` is [1, entries]. */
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
