#include "sparse/frozen/routines.h"

#include <type_traits>
#include <utility>

#include "sparse/frozen/shuffles.h"
#include "sparse/pack/shape.h"

namespace spillway::sparse::SPILLWAY_SIMD {
namespace {

using namespace frozen;

constexpr int word_steps = word_columns / lanes;
constexpr int word_bytes = word_columns / 8;

template<typename W>
constexpr bool has_scales = std::is_same_v<W, Int8>;

template<typename Use>
auto with_type(Type type, Use use) {
    return type == Type::Float32 ? use(Float32()) : type == Type::Float16 ? use(Float16()) : use(BFloat16());
}

template<typename Use>
void with_type(WeightType type, Use use) {
    type == WeightType::Float32    ? use(Float32())
    : type == WeightType::Float16  ? use(Float16())
    : type == WeightType::BFloat16 ? use(BFloat16())
                                   : use(Int8());
}

template<typename W>
const typename W::Stored *values_from(const Values &values, int64_t position) {
    return static_cast<const typename W::Stored *>(values.data) + position;
}

float scale_at(const Values &values, int row, int64_t column) {
    return values.scales[row * values.scales_per_row + (column >> values.scale_shift)];
}

/** To the second cache. The address may be past the array's end. */
void prefetch(const void *from, int64_t bytes_ahead) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void *>(reinterpret_cast<intptr_t>(from) + bytes_ahead), 0, 2);
}

/** Keeps GCC from computing a loop's addresses ahead of their use, for which it has too few registers. */
template<typename Value>
void pin(const Value *&pointer) {
    asm volatile("" : "+r"(pointer));
}

float total_of(Floats sums) {
#pragma GCC unroll 4
    for (int half = lanes / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
        for (int lane = 0; lane < half; lane++) {
            sums[lane] += sums[lane + half];
        }
    }
    return sums[0];
}

/** A few rows times a few samples, over every column. A sum's order does not depend on how many there are of either. */
template<typename W, size_t rows, size_t samples>
void sum_tile(const Bitmap &w, int first_row, const float *x, int64_t x_stride, float *totals) {
    const typename W::Stored *values[rows];
#pragma GCC unroll 4
    for (size_t row = 0; row < rows; row++) {
        values[row] = values_from<W>(w.values, w.offsets[static_cast<size_t>(first_row) + row]);
    }
    // Each row is too short a stream for the processor to fetch ahead, so later tiles are asked for meanwhile. With
    // short rows, the very next would not come in time.
    constexpr int64_t least_ahead = 12288;
    const int64_t tile_bytes = (w.offsets[first_row + int{rows}] - w.offsets[first_row]) * int64_t{sizeof(*values[0])};
    const int64_t bytes_ahead = tile_bytes + least_ahead;
    const int64_t row_bytes = w.row_bytes;
    const uint8_t *bitmap = w.bits + first_row * row_bytes;
    Floats sums[rows][samples] = {};
    for (int64_t byte = 0; byte < row_bytes; byte += word_bytes, x += word_columns) {
        prefetch(bitmap, int64_t{rows} * (row_bytes + byte) + least_ahead / 8);
        const uint8_t *word = bitmap + byte;
        pin(word);
        pin(x);
#pragma GCC unroll 8
        for (int step = 0; step < word_steps; step++) {
            Floats weights[rows];
#pragma GCC unroll 4
            for (int row = 0; row < int{rows}; row++) {
                const size_t bits = bits_of_step(word + row * row_bytes, step);
                if (step == 0) {
                    prefetch(values[row], bytes_ahead);
                }
                weights[row] = spread<W>(values[row], bits);
                values[row] += __builtin_popcountll(bits);
                pin(values[row]);
                if constexpr (has_scales<W>) {
                    weights[row] *= scale_at(w.values, first_row + row, byte * 8);
                }
            }
#pragma GCC unroll 8
            for (int sample = 0; sample < int{samples}; sample++) {
                const auto input = load<Floats>(x + sample * x_stride + int64_t{step} * lanes);
#pragma GCC unroll 4
                for (size_t row = 0; row < rows; row++) {
                    sums[row][sample] = multiply_add(weights[row], input, sums[row][sample]);
                }
            }
        }
    }
#pragma GCC unroll 24
    for (size_t each = 0; each < rows * samples; each++) {
        totals[each % samples * task_rows + each / samples] = total_of(sums[each / samples][each % samples]);
    }
}

template<typename W, size_t samples>
void sum_tiles(const Bitmap &w, int first_row, int rows, const float *x, int64_t x_stride, float *sums) {
    // The sums, a weight for each row and an input must all fit the registers.
    constexpr int tile_rows = samples > (lanes < 16 ? 2 : 6) ? 3 : 4;
    int row = 0;
    for (; row + tile_rows <= rows; row += tile_rows) {
        sum_tile<W, tile_rows, samples>(w, first_row + row, x, x_stride, sums + row);
    }
    for (; row < rows; row++) {
        sum_tile<W, 1, samples>(w, first_row + row, x, x_stride, sums + row);
    }
}

template<typename W, size_t... counts>
void sum_rows_of(const Bitmap &w, int first_row, int rows, const float *x, int64_t x_stride, int samples, float *sums,
                 std::index_sequence<counts...> /*counts*/) {
    constexpr int most = sizeof...(counts);
    constexpr decltype(&sum_tiles<W, 1>) of_count[] = {sum_tiles<W, counts + 1>...};
    for (int sample = 0; sample < samples; sample += most) {
        of_count[least(samples - sample, most) - 1](w, first_row, rows, x + sample * x_stride, x_stride,
                                                    sums + int64_t{sample} * task_rows);
    }
}

using EightColumns = uint16_t __attribute__((vector_size(16)));

/** Lists one row's entries in a slab, and returns how many there are. */
template<typename W>
int unpack_row(const Bitmap &w, const Slab &slab, int row, int entry, float *values, uint16_t *columns) {
    const uint8_t *bits = w.bits + row * w.row_bytes + slab.first_column / 8;
    const int bytes = (slab.columns + word_columns - 1) / word_columns * word_bytes;
    uint16_t *end = columns;
    EightColumns start = {};
    for (int byte = 0; byte < bytes; byte += word_bytes) {
#pragma GCC unroll 4
        for (int within = 0; within < word_bytes; within++, start += 8) {
            const size_t found = bits[byte + within];
            store(end, load<EightColumns>(set_bits.of[found]) + start);
            end += __builtin_popcountll(found);
        }
    }
    const auto count = static_cast<int>(end - columns);
    const typename W::Stored *from = values_from<W>(w.values, entry);
    const float *scales = w.values.scales + row * w.values.scales_per_row;
    const float row_scale = has_scales<W> && w.values.scales_per_row == 1 ? scales[0] : 1;
    for (int64_t index = 0; index < count; index += int64_t{4} * lanes) {
#pragma GCC unroll 4
        for (int64_t within = 0; within < int64_t{4} * lanes; within += lanes) {
            const Floats found = next<W>(from + index + within);
            store(values + index + within, has_scales<W> ? found * row_scale : found);
        }
    }
    for (int index = 0; has_scales<W> && w.values.scales_per_row > 1 && index < count; index++) {
        values[index] *= scales[(slab.first_column + columns[index]) >> w.values.scale_shift];
    }
    return count;
}

template<typename W>
void unpack_of(const Bitmap &weights, const Slab &asked, float *values, uint16_t *columns) {
    // Copies, which the stores below can't be taken to change.
    const Bitmap w = weights;
    const Slab slab = asked;
    const int way_shift = __builtin_ctz(static_cast<unsigned>(slab.ways));
    const EightColumns padding = EightColumns{} + static_cast<uint16_t>(slab.columns);
    const int32_t *cursors = slab.first_column == 0 ? w.offsets + slab.first_row : slab.cursors;
    constexpr int rows_ahead = 8;
    const int64_t band_entries = w.offsets[slab.first_row + slab.rows] - w.offsets[slab.first_row];
    const int64_t likely_bytes =
        band_entries / slab.rows * slab.columns / w.columns * int{sizeof(typename W::Stored)} + 96;
    int steps = 0;
    for (int index = 0; index < slab.rows; index++) {
        const int row = slab.first_row + index;
        // Each row's part is too short a stream for the processor to fetch ahead.
        if (index + rows_ahead < slab.rows) {
            prefetch(w.bits, (row + rows_ahead) * w.row_bytes + slab.first_column / 8);
            for (int64_t byte = 0; byte < likely_bytes; byte += 64) {
                prefetch(values_from<W>(w.values, cursors[index + rows_ahead]), byte);
            }
        }
        const int entry = cursors[index];
        const int at = unpacked_start + (steps << way_shift);
        const int count = unpack_row<W>(w, slab, row, entry, values + at, columns + at);
        store(values + at + count, Floats{});
        store(columns + at + count, padding);
        slab.cursors[index] = entry + count;
        store(values + index, steps);
        columns[index] = static_cast<uint16_t>((count + slab.ways - 1) >> way_shift);
        steps += columns[index];
    }
    for (int index = slab.rows; index < bitmap_band_rows; index++) {
        store(values + index, steps);
        columns[index] = 0;
    }
}

/** Of values that were W's. bfloat16 ones need no rounding, and int8 ones are never NaN. */
template<typename W, typename To>
typename To::Vector narrowed(Floats values) {
    const auto bits = reinterpret_cast<Words>(values);
    if constexpr (std::is_same_v<To, BFloat16> && std::is_same_v<W, BFloat16>) {
        return __builtin_convertvector(bits >> 16, Halves);
    } else if constexpr (std::is_same_v<To, BFloat16> && has_scales<W>) {
        return __builtin_convertvector((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, Halves);
    } else {
        return To::narrow(values);
    }
}

template<typename W, typename To>
void expand_of(const Bitmap &weights, int row, const Line &to) {
    // A copy, which the stores below can't be taken to change.
    const Bitmap w = weights;
    const typename W::Stored *values = values_from<W>(w.values, w.offsets[row]);
    const uint8_t *bitmap = w.bits + row * w.row_bytes;
    auto *line = static_cast<typename To::Stored *>(to.data);
    const auto next_step = [&](int64_t column, int step, float scale) {
        const size_t bits = bits_of_step(bitmap + column / 8, step);
        const Floats found = spread<W>(values, bits);
        values += __builtin_popcountll(bits);
        return has_scales<W> ? found * scale : found;
    };
    const auto scale_of = [&](int64_t column) { return has_scales<W> ? scale_at(w.values, row, column) : 1; };
    const int64_t whole = to.stride == 1 ? w.columns / word_columns * word_columns : 0;
    for (int64_t column = 0; column < whole; column += word_columns) {
        constexpr int bytes_ahead = 4096;
        prefetch(values, bytes_ahead);
        const float scale = scale_of(column);
#pragma GCC unroll 8
        for (int step = 0; step < word_steps; step++) {
            store(line + column + int64_t{step} * lanes, narrowed<W, To>(next_step(column, step, scale)));
        }
    }
    for (int64_t column = whole; column < w.columns; column += lanes) {
        const int64_t word = column / word_columns * word_columns;
        store_some<To>(next_step(word, static_cast<int>(column - word) / lanes, scale_of(word)),
                       line + column * to.stride, to.stride, static_cast<int>(w.columns - column));
    }
}

using FourFloats = float __attribute__((vector_size(16)));

/** One of a band's segments. A vector has a lane for each way, and with three ways, one that means nothing. */
template<typename W, int ways>
class Segment {
public:
    Segment(const Indexed &w, int band, int slab, int index)
        : fields(w.fields + ((int64_t{band} * w.slabs + slab) * w.segments_per_slab + index) * segment_fields),
          first(int64_t{fields[first_step_field]} * ways), end(first + int64_t{fields[steps_field]} * ways),
          stored(w.values), columns(w.columns) {
        for (int way = 0; has_scales<W> && way < ways; way++) {
            // An idle way has only zeros, so any row's scales will do.
            const int row = band * w.band_rows + (row_of(way) < w.band_rows ? row_of(way) : 0);
            scales[way] = stored.scales + row * stored.scales_per_row;
            row_scales[way] = scales[way][0];
            if (stored.scales_per_row > 1) {
                first_columns[way] = slab * w.slab_columns - row / w.group_rows * w.group_columns;
            }
        }
    }

    /** Of the band. */
    int row_of(int way) const {
        return fields[first_way_field + 2 * way];
    }

    /** Of the step that starts at this position. */
    FourFloats values_at(int64_t position) const {
        const Floats wide = next<W>(static_cast<const typename W::Stored *>(stored.data) + position);
        const FourFloats values = {wide[0], wide[1], wide[2], wide[3]};
        if (!has_scales<W> || stored.scales_per_row == 1) {
            return has_scales<W> ? values * row_scales : values;
        }
        const auto scale_of = [&](int way) {
            // Padding's column is outside the row.
            const int64_t group =
                static_cast<unsigned>(first_columns[way] + columns[position + way]) >> stored.scale_shift;
            return scales[way][group < stored.scales_per_row ? group : 0];
        };
        return values * FourFloats{scale_of(0), scale_of(1), scale_of(2), scale_of(ways - 1)};
    }

private:
    static constexpr int first_step_field = segment::first_step;
    static constexpr int steps_field = segment::steps;
    static constexpr int first_way_field = segment::destination(0);
    static constexpr int segment_fields = segment::destination(ways);
    const int32_t *fields;

public:
    /** Its positions among the values and the columns. */
    const int64_t first, end;

private:
    const Values stored;
    const uint16_t *columns;
    const float *scales[4] = {};
    int first_columns[4] = {};
    FourFloats row_scales = {};
};

template<typename W, int ways>
// NOLINTNEXTLINE(readability-non-const-parameter): it misses a write through a dependent index
void sum_segments_of(const Indexed &w, int band, int slab, const float *x, float *sums) {
    for (int index = 0; index < w.segments_per_slab; index++) {
        const Segment<W, ways> each(w, band, slab, index);
        const auto products = [&](int64_t position) {
            const uint16_t *at = w.columns + position;
            return each.values_at(position) * FourFloats{x[at[0]], x[at[1]], x[at[2]], x[at[ways > 3 ? 3 : 2]]};
        };
        // Two steps at a time, so that they don't wait for each other.
        FourFloats totals = {};
        FourFloats others = {};
        int64_t position = each.first;
        for (; position + ways < each.end; position += int64_t{2} * ways) {
            totals += products(position);
            others += products(position + ways);
        }
        totals += position < each.end ? others + products(position) : others;
#pragma GCC unroll 4
        for (int way = 0; way < ways; way++) {
            sums[each.row_of(way)] += totals[way];
        }
    }
}

template<typename W, int ways>
void widen_segments_of(const Indexed &w, int band, int slab, float *values) {
    const int64_t first = Segment<Float32, ways>(w, band, slab, 0).first;
    if constexpr (has_scales<W>) {
        for (int index = 0; index < w.segments_per_slab; index++) {
            const Segment<W, ways> each(w, band, slab, index);
            for (int64_t position = each.first; position < each.end; position += ways) {
                store(values + position - first, each.values_at(position));
            }
        }
        return;
    }
    // Empty segments pad the slab, and have no position.
    int64_t end = 0;
    for (int index = w.segments_per_slab - 1; index >= 0 && end == 0; index--) {
        end = Segment<Float32, ways>(w, band, slab, index).end;
    }
    const typename W::Stored *from = values_from<W>(w.values, first);
    for (int64_t index = 0; index < end - first; index += int64_t{4} * lanes) {
#pragma GCC unroll 4
        for (int64_t within = 0; within < int64_t{4} * lanes; within += lanes) {
            store(values + index + within, next<W>(from + index + within));
        }
    }
}

bool widen(const Line &sample, int columns, float *to, int end) {
    return with_type(sample.type, [&](auto type) {
        using From = decltype(type);
        return widen_sample<From>(static_cast<const typename From::Stored *>(sample.data), sample.stride, columns, to,
                                  end);
    });
}

void sum_rows(const Bitmap &w, int first_row, int rows, const float *x, int64_t x_stride, int samples, float *sums) {
    with_type(w.values.type, [&](auto type) {
        sum_rows_of<decltype(type)>(w, first_row, rows, x, x_stride, samples, sums,
                                    std::make_index_sequence<tile_samples(lanes)>());
    });
}

void store_line(const float *sums, const float *bias, bool relu, int rows, const Line &to) {
    with_type(to.type, [&](auto type) {
        using To = decltype(type);
        store_sums<To>(sums, bias, relu, rows, static_cast<typename To::Stored *>(to.data), to.stride);
    });
}

void unpack_slab(const Bitmap &w, const Slab &slab, float *values, uint16_t *columns) {
    with_type(w.values.type, [&](auto type) { unpack_of<decltype(type)>(w, slab, values, columns); });
}

void expand_row(const Bitmap &w, int row, const Line &to) {
    with_type(w.values.type, [&](auto from) {
        with_type(to.type, [&](auto type) { expand_of<decltype(from), decltype(type)>(w, row, to); });
    });
}

void sum_segments(const Indexed &w, int band, int slab, const float *x, float *sums) {
    with_type(w.values.type, [&](auto type) {
        using W = decltype(type);
        (w.ways == 3 ? sum_segments_of<W, 3> : sum_segments_of<W, 4>)(w, band, slab, x, sums);
    });
}

void widen_segments(const Indexed &w, int band, int slab, float *values) {
    with_type(w.values.type, [&](auto type) {
        using W = decltype(type);
        (w.ways == 3 ? widen_segments_of<W, 3> : widen_segments_of<W, 4>)(w, band, slab, values);
    });
}

}  // namespace

const Routines frozen_routines = {widen, store_line, sum_rows, unpack_slab, expand_row, sum_segments, widen_segments};

}  // namespace spillway::sparse::SPILLWAY_SIMD
