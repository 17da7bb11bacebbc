#include "sparse/pack/compaction.h"

#include <algorithm>

namespace spillway::sparse {
namespace {

/** A shorter side's panel is a few megabytes at most, and is not worth a second copy of the operand. */
constexpr int64_t least_compacted = 1 << 15;

/** The whole blocks around `used`, in any order and with repeats; or nothing, if they are over a quarter of `extent`.
 */
std::vector<int32_t> kept_of(std::vector<int32_t> used, int64_t extent, int block) {
    used.resize(std::max<size_t>(used.size(), 1));  // a kernel needs one
    for (int32_t &index : used) {
        index -= index % block;
    }
    // Marking is the quicker way to drop repeats, unless the marks would outweigh the list.
    if (extent / 32 <= static_cast<int64_t>(used.size())) {
        std::vector<bool> is_seen(static_cast<size_t>(extent));
        const auto repeats = [&](int32_t index) {
            const bool was_seen = is_seen[static_cast<size_t>(index)];
            is_seen[static_cast<size_t>(index)] = true;
            return was_seen;
        };
        used.erase(std::remove_if(used.begin(), used.end(), repeats), used.end());
    }
    std::sort(used.begin(), used.end());
    used.erase(std::unique(used.begin(), used.end()), used.end());
    std::vector<int32_t> kept;
    if (static_cast<int64_t>(used.size()) * block > extent / 4) {
        return kept;
    }
    kept.reserve(used.size() * static_cast<size_t>(block));
    for (const int32_t first : used) {
        for (int32_t index = first; index < std::min(int64_t{first} + block, extent); index++) {
            kept.push_back(index);
        }
    }
    return kept;
}

std::vector<int32_t> used_rows(const Pattern &pattern) {
    const std::vector<int32_t> &offsets = pattern.offsets();
    std::vector<int32_t> used;
    for (size_t row = 0; row + 1 < offsets.size(); row++) {
        if (offsets[row] < offsets[row + 1]) {
            used.push_back(static_cast<int32_t>(row));
        }
    }
    return used;
}

}  // namespace

std::optional<Compaction> find_compaction(const Pattern &pattern, int groups, Block block) {
    Compaction kept;
    if (pattern.rows() >= least_compacted) {
        kept.rows = kept_of(used_rows(pattern), pattern.rows(), block.rows);
    }
    if (const int64_t columns = int64_t{pattern.columns()} * groups; columns >= least_compacted) {
        kept.columns = kept_of(diagonal_columns(pattern, groups), columns, block.columns);
    }
    return kept.rows.empty() && kept.columns.empty() ? std::nullopt : std::optional(std::move(kept));
}

std::vector<int32_t> diagonal_columns(const Pattern &pattern, int groups) {
    std::vector<int32_t> columns = pattern.indices();
    const int32_t *offsets = pattern.offsets().data();
    const int64_t group_rows = pattern.rows() / groups;
    for (int group = 1; group < groups; group++) {
        for (int32_t entry = offsets[group * group_rows]; entry < offsets[(group + 1) * group_rows]; entry++) {
            columns[static_cast<size_t>(entry)] += group * pattern.columns();
        }
    }
    return columns;
}

}  // namespace spillway::sparse
