#include "sparse/formats/grouping.h"

#include <algorithm>
#include <numeric>

#include "sparse/formats/huge_pages.h"

namespace spillway::sparse::formats {

Groups group_by(const std::vector<int32_t> &keys, int key_count, const std::vector<int32_t> &indices,
                const std::vector<float> &values) {
    Groups groups{zeros_on_huge_pages<int32_t>(static_cast<size_t>(key_count) + 1),
                  zeros_on_huge_pages<int32_t>(keys.size()), zeros_on_huge_pages<float>(keys.size())};
    for (const int32_t key : keys) {
        groups.offsets[static_cast<size_t>(key)]++;
    }
    std::partial_sum(groups.offsets.begin(), groups.offsets.end(), groups.offsets.begin());
    // Each group fills from its end, which leaves its offset at its start.
    for (size_t entry = keys.size(); entry-- > 0;) {
        const auto place = static_cast<size_t>(--groups.offsets[static_cast<size_t>(keys[entry])]);
        groups.indices[place] = indices[entry];
        groups.values[place] = values.empty() ? 1.0F : values[entry];
    }
    return groups;
}

std::vector<int32_t> keys_of(const std::vector<int32_t> &offsets) {
    std::vector<int32_t> keys(static_cast<size_t>(offsets.back()));
    for (size_t key = 0; key + 1 < offsets.size(); key++) {
        std::fill(keys.begin() + offsets[key], keys.begin() + offsets[key + 1], static_cast<int32_t>(key));
    }
    return keys;
}

}  // namespace spillway::sparse::formats
