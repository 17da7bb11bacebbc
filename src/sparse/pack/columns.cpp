#include "sparse/pack/columns.h"

#include <cstring>

#include "sparse/pack/windows.h"
#include "sparse/windows/layout.h"

namespace spillway::sparse {
namespace {

int64_t offset_words(int64_t steps, const KernelShape &shape) {
    return divide_up(steps * windows::offset_bits(shape.ways), 32) * shape.ways;
}

int64_t start_byte(int64_t step, int64_t steps, const KernelShape &shape) {
    return offset_words(steps, shape) * int64_t{sizeof(uint32_t)} + step * int64_t{sizeof(uint16_t)};
}

void write_windows(const std::vector<int32_t> &columns, const KernelShape &shape, uint32_t *words) {
    const int64_t steps = static_cast<int64_t>(columns.size()) / shape.ways;
    const auto as_unsigned = [](int32_t a, int32_t b) { return static_cast<uint32_t>(a) < static_cast<uint32_t>(b); };
    const int bits = windows::offset_bits(shape.ways);
    std::fill_n(words, offset_words(steps, shape), 0);
    for (int64_t step = 0; step < steps; step++) {
        const int32_t *ways = columns.data() + step * shape.ways;
        const int32_t least = std::max(*std::min_element(ways, ways + shape.ways, as_unsigned), 0);
        const auto start = static_cast<uint16_t>(window_start(least, shape));
        std::memcpy(reinterpret_cast<uint8_t *>(words) + start_byte(step, steps, shape), &start, sizeof(start));
        uint32_t *offsets = words + step * bits / 32 * shape.ways;
        for (int way = 0; way < shape.ways; way++) {
            const int offset = ways[way] < 0 ? windows::idle_offset(shape.ways) : ways[way] - start;
            offsets[way] |= static_cast<uint32_t>(offset) << (step * bits % 32);
        }
    }
}

}  // namespace

int64_t column_words(int64_t steps, const KernelShape &shape) {
    return shape.window > 0 ? start_byte(steps, steps, shape) / column_word_bytes(shape)
                            : steps * shape.ways / shape.columns_per_word;
}

void write_columns(const std::vector<int32_t> &columns, const KernelShape &shape, void *words) {
    if (shape.window > 0) {
        write_windows(columns, shape, static_cast<uint32_t *>(words));
    } else if (shape.has_short_columns() || shape.has_column_pairs) {
        std::transform(columns.begin(), columns.end(), static_cast<uint16_t *>(words),
                       [](int32_t column) { return static_cast<uint16_t>(column); });
    } else if (shape.columns_per_word == 1) {
        std::copy(columns.begin(), columns.end(), static_cast<int32_t *>(words));
    } else {
        auto *word = static_cast<uint64_t *>(words);
        for (auto column = columns.begin(); column != columns.end(); word++) {
            *word = 0;
            for (int part = 0; part < shape.columns_per_word; part++) {
                *word |= static_cast<uint64_t>(*column++) << (part * shape.column_bits());
            }
        }
    }
}

int32_t read_column(const void *words, int64_t index, const KernelShape &shape) {
    if (shape.columns_per_word == 1 || shape.has_column_pairs) {
        return shape.column_bits() == 16 ? static_cast<const uint16_t *>(words)[index]
                                         : static_cast<const int32_t *>(words)[index];
    }
    const uint64_t word = static_cast<const uint64_t *>(words)[index / shape.columns_per_word];
    const uint64_t mask = (uint64_t{1} << shape.column_bits()) - 1;
    return static_cast<int32_t>((word >> (index % shape.columns_per_word * shape.column_bits())) & mask);
}

}  // namespace spillway::sparse
