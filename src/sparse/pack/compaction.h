#ifndef SPILLWAY_SPARSE_PACK_COMPACTION_H
#define SPILLWAY_SPARSE_PACK_COMPACTION_H

/** \file
 * A CPU's kernels take scratch and time for every row and column. Where most of those are empty, the kernels are
 * shown only the others, and the operands are gathered to match.
 */

#include <optional>

#include <spillway/sparse/pattern.h>

namespace spillway::sparse {

/** Those that are kept, in order. An empty list keeps all. */
struct Compaction {
    std::vector<int32_t> rows;
    std::vector<int32_t> columns;
};

/** The samples that are gathered at once. With a quarter of the features or fewer, these and a panel take less than a
 * panel of all the features would. */
constexpr int compact_samples = 128;

/** Keeps whole blocks. Empty unless it would save a good deal. */
std::optional<Compaction> find_compaction(const Pattern &pattern, int groups, Block block);

/** Each entry's column, once the groups lie along the diagonal of one matrix. */
std::vector<int32_t> diagonal_columns(const Pattern &pattern, int groups);

}  // namespace spillway::sparse

#endif
