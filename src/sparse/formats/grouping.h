#ifndef SPILLWAY_SPARSE_FORMATS_GROUPING_H
#define SPILLWAY_SPARSE_FORMATS_GROUPING_H

/** \file
 * Between a list of entries and the same entries grouped by row or by column, in linear time.
 */

#include <cstdint>
#include <vector>

namespace spillway::sparse::formats {

struct Groups {
    std::vector<int32_t> offsets;
    std::vector<int32_t> indices;
    std::vector<float> values;
};

/** Groups entries by their keys, which are from 0 up to `key_count`, and keeps their order within each
 * group. Empty `values` mean ones. */
Groups group_by(const std::vector<int32_t> &keys, int key_count, const std::vector<int32_t> &indices,
                const std::vector<float> &values);

/** The group of each entry. */
std::vector<int32_t> keys_of(const std::vector<int32_t> &offsets);

}  // namespace spillway::sparse::formats

#endif
