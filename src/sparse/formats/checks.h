#ifndef SPILLWAY_SPARSE_FORMATS_CHECKS_H
#define SPILLWAY_SPARSE_FORMATS_CHECKS_H

/** \file
 * What the conversions ask of their input. Each check throws Error.
 */

#include <cmath>
#include <string>

#include <spillway/sparse/formats.h>

namespace spillway::sparse::formats {

void check_shape(int rows, int columns);
void check_block(Block block);
void check_dense(const Dense &dense);

/** Checks that `count` items of `entries_each` entries can be indexed with 32 bits. Returns the product. */
size_t checked_entries(uint64_t count, uint64_t entries_each = 1);

/** `axis` is "row", "column" or the like, of which there are `extent`. */
// @{
[[noreturn]] void refuse_index(int32_t index, int extent, const std::string &axis, size_t entry);
void check_indices(const std::vector<int32_t> &indices, int extent, const std::string &axis);
void check_offsets(const std::vector<int32_t> &offsets, int extent, const std::string &axis, size_t entries);
// @}

/** Checks that there are no values, or `values_each` for each index. */
void check_value_count(size_t values, size_t indices, uint64_t values_each = 1);

/** Whether `value` is finite but rounds to an infinite float32. */
template<typename Wide>
bool overflows_float32(Wide value) {
    return std::abs(value) >= 0x1.ffffffp127 && !std::isinf(value);
}

/** How many blocks of `size` cover `extent`. */
inline int blocks_along(int extent, int size) {
    return extent / size + (extent % size != 0 ? 1 : 0);
}

}  // namespace spillway::sparse::formats

#endif
