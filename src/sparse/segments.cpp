#include "sparse/segments.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace spillway::sparse {

Segments cut_into_segments(const Pattern &pattern, int partition_columns) {
    const int32_t *offsets = pattern.offsets().data();
    const auto partition_of = [&](int32_t entry) {
        return pattern.indices()[static_cast<size_t>(entry)] / partition_columns;
    };
    std::vector<std::vector<Segment>> bands;
    size_t longest = 0;
    for (int row = 0; row < pattern.rows(); row++) {
        std::vector<Segment> &band = row % band_rows == 0 ? bands.emplace_back() : bands.back();
        for (int32_t entry = offsets[row]; entry < offsets[row + 1]; entry++) {
            if (entry == offsets[row] || partition_of(entry) != partition_of(entry - 1)) {
                band.push_back({row % band_rows, entry, 0});
            }
            band.back().length++;
        }
        longest = std::max(longest, band.size());
    }
    Segments segments{static_cast<int>(bands.size()), static_cast<int>(longest), {}, {}, {}};
    for (std::vector<Segment> &band : bands) {
        std::stable_sort(band.begin(), band.end(), [&](const Segment &a, const Segment &b) {
            return std::tuple(partition_of(a.first), a.length) < std::tuple(partition_of(b.first), b.length);
        });
        for (Segment &segment : band) {
            const int32_t source = std::exchange(segment.first, static_cast<int32_t>(segments.sources.size()));
            for (int32_t entry = source; entry < source + segment.length; entry++) {
                segments.sources.push_back(entry);
                segments.columns.push_back(pattern.indices()[static_cast<size_t>(entry)]);
            }
        }
        band.resize(longest);
        segments.list.insert(segments.list.end(), band.begin(), band.end());
    }
    return segments;
}

}  // namespace spillway::sparse
