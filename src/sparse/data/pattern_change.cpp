#include <spillway/sparse/layer.h>

#include "sparse/data/checks.h"

namespace spillway::sparse {

PatternChange::PatternChange(const Pattern &from, const Pattern &to)
    : old_pattern(from), new_pattern(to), positions(from.indices().size(), -1) {
    check_same_shape(from, to);
    const int32_t *old_offsets = from.offsets().data();
    const int32_t *new_offsets = to.offsets().data();
    const int32_t *old_columns = from.indices().data();
    const int32_t *new_columns = to.indices().data();
    for (int row = 0; row < from.rows(); row++) {
        int32_t place = new_offsets[row];
        for (int32_t entry = old_offsets[row]; entry < old_offsets[row + 1]; entry++) {
            while (place < new_offsets[row + 1] && new_columns[place] < old_columns[entry]) {
                place++;
            }
            if (place < new_offsets[row + 1] && new_columns[place] == old_columns[entry]) {
                positions[static_cast<size_t>(entry)] = place++;
            }
        }
    }
}

const std::vector<int32_t> &PatternChange::destinations() const {
    return positions;
}

Matrix PatternChange::carry(const Matrix &state) const {
    check_pattern("the state", state.pattern(), old_pattern);
    const std::vector<float> &values = state.values();
    std::vector<float> carried(new_pattern.indices().size());
    for (size_t entry = 0; entry < positions.size(); entry++) {
        if (positions[entry] >= 0) {
            carried[static_cast<size_t>(positions[entry])] = values[entry];
        }
    }
    return {new_pattern, std::move(carried)};
}

}  // namespace spillway::sparse
