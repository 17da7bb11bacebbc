#include "sparse/frozen/packets.h"

#include <cstring>

#include "sparse/frozen/packet_layout.h"
#include "sparse/pack/shape.h"

namespace spillway::sparse {
namespace {

constexpr int largest_step = (1 << packet::step_bits) - 1;

/** Calls `visit` with each packet's row, first entry and number of entries, in order. */
template<typename Visit>
void cut_packets(const Pattern &pattern, Visit visit) {
    const int32_t *offsets = pattern.offsets().data();
    const int32_t *columns = pattern.indices().data();
    for (int row = 0; row < pattern.rows(); row++) {
        for (int first = offsets[row], end = 0; first < offsets[row + 1]; first = end) {
            const int most = first + std::min(packet::entries, offsets[row + 1] - first);
            const int slab_end = (columns[first] / packet::slab_columns + 1) * packet::slab_columns;
            for (end = first + 1;
                 end < most && columns[end] < slab_end && columns[end] - columns[end - 1] <= largest_step;) {
                end++;
            }
            visit(row, first, end - first);
        }
    }
}

}  // namespace

PacketParts::PacketParts(const Pattern &pattern, const frozen::Values &given)
    : rows(pattern.rows()), row_length(pattern.columns()),
      slabs(static_cast<int>(divide_up(row_length, packet::slab_columns))), type(given.type),
      scale_shift(given.scale_shift), scales_per_row(given.scales_per_row) {
    int64_t packets = 0;
    cut_packets(pattern, [&](int /*row*/, int /*first*/, int /*count*/) { packets++; });
    int64_t used = 0;
    const auto next = [&](int64_t count) {
        constexpr int64_t line_words = 32;
        const Part part{divide_up(used, line_words) * line_words, std::max<int64_t>(count, 1)};
        used = part.first + part.words;
        return part;
    };
    starts = next(int64_t{rows} * slabs + 1);
    scales = next(rows * scales_per_row);
    zeros = next(rows);
    columns = next(packets * 2);
    values = next(packets * packet::entries * packet::value_bytes(type) / 4);
}

std::vector<uint32_t> pack_packets(const Pattern &pattern, const frozen::Values &given, const PacketParts &parts) {
    std::vector<uint32_t> words(static_cast<size_t>(parts.words()));
    uint32_t *starts = words.data() + parts.starts.first;
    auto *values = reinterpret_cast<uint8_t *>(words.data() + parts.values.first);
    const int64_t size = packet::value_bytes(given.type);
    int64_t packets = 0;
    int64_t piece = 0;
    cut_packets(pattern, [&](int row, int first, int count) {
        const int32_t *columns = pattern.indices().data() + first;
        for (; piece <= int64_t{row} * parts.slabs + columns[0] / packet::slab_columns; piece++) {
            starts[piece] = static_cast<uint32_t>(packets);
        }
        const int padding = packet::entries - count;
        uint64_t bits = static_cast<uint64_t>(columns[0]) << packet::column_shift;
        for (int entry = 0; entry + 1 < count; entry++) {
            bits |= static_cast<uint64_t>(columns[entry + 1] - columns[entry]) << packet::step_shift(padding + entry);
        }
        std::memcpy(words.data() + parts.columns.first + packets * 2, &bits, sizeof(bits));
        std::copy_n(static_cast<const uint8_t *>(given.data) + first * size, count * size,
                    values + (packets * packet::entries + padding) * size);
        packets++;
    });
    std::fill(starts + piece, starts + parts.starts.words, static_cast<uint32_t>(packets));
    std::copy_n(given.scales, parts.rows * parts.scales_per_row,
                reinterpret_cast<float *>(words.data() + parts.scales.first));
    return words;
}

Matrix unpack_packets(const std::vector<uint32_t> &words, const PacketParts &parts) {
    const uint32_t *starts = words.data() + parts.starts.first;
    const auto scale_at = [&](int64_t row, int column) {
        const int64_t index = row * parts.scales_per_row + (column >> parts.scale_shift);
        return parts.type == WeightType::Int8
                   ? stored_value(WeightType::Float32, words.data() + parts.scales.first, index)
                   : 1;
    };
    std::vector<int32_t> offsets = {0};
    std::vector<int32_t> columns;
    std::vector<float> values;
    for (int64_t row = 0; row < parts.rows; row++) {
        for (int64_t each = starts[row * parts.slabs]; each < starts[(row + 1) * parts.slabs]; each++) {
            uint64_t bits = 0;
            std::memcpy(&bits, words.data() + parts.columns.first + each * 2, sizeof(bits));
            auto column = static_cast<int32_t>(bits >> packet::column_shift & ((1 << packet::column_bits) - 1));
            for (int entry = 0; entry < packet::entries; entry++) {
                const int step = entry + 1 < packet::entries
                                     ? static_cast<int>(bits >> packet::step_shift(entry) & largest_step)
                                     : 1;
                if (step > 0) {
                    const float stored =
                        stored_value(parts.type, words.data() + parts.values.first, each * packet::entries + entry);
                    columns.push_back(column);
                    values.push_back(stored * scale_at(row, column));
                }
                column += step;
            }
        }
        offsets.push_back(static_cast<int32_t>(columns.size()));
    }
    return {Pattern(parts.rows, parts.row_length, std::move(offsets), std::move(columns)), std::move(values)};
}

}  // namespace spillway::sparse
