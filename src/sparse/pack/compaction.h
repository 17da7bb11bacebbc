#ifndef SPILLWAY_SPARSE_PACK_COMPACTION_H
#define SPILLWAY_SPARSE_PACK_COMPACTION_H

/** \file
 * Drops the empty rows and columns of a matrix that is mostly empty. A CPU's kernels take scratch and time for every
 * row and column, whether or not it has a nonzero. So they are shown only those in use, and the operands are gathered
 * and scattered to match.
 */

#include <optional>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

/** The rows and columns that are kept, in order. An empty list keeps all. */
struct Compaction {
    std::vector<int32_t> rows;
    std::vector<int32_t> columns;
};

/** The samples that are gathered at once. With a quarter of the features or fewer, these and a panel take less than a
 * panel of all the features would. */
constexpr int compact_samples = 128;

/** Chooses the rows and columns to keep, in whole blocks. Returns nothing unless that would save a good deal. */
std::optional<Compaction> find_compaction(const Pattern &pattern, int groups, Block block);

/** Each entry's column, once the groups lie along the diagonal of one matrix. */
std::vector<int32_t> diagonal_columns(const Pattern &pattern, int groups);

}  // namespace spillway::sparse

#endif
