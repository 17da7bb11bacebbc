#ifndef SPILLWAY_SPARSE_FROZEN_SHUFFLES_H
#define SPILLWAY_SPARSE_FROZEN_SHUFFLES_H

/** \file
 * Turns a frozen layer's stored values into vectors of float32. `next` gives consecutive values. `spread` puts them in
 * the lanes whose bits are set, and zeros in the others, which makes a dense vector of part of a bitmap's row. AVX-512
 * has an instruction for that, and AVX2 looks a byte shuffle up in a table. Both functions may read a whole vector's
 * worth, so the values are padded at their end.
 */

#include "sparse/simd/vectors.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace spillway::sparse::SPILLWAY_SIMD {

struct Int8 {
    using Stored = int8_t;
    using Vector = int8_t __attribute__((vector_size(lanes)));
    static Floats widen(Vector values) {
#if defined(__AVX512F__)
        const auto ints =
            reinterpret_cast<Ints>(_mm512_maskz_cvtepi8_epi32(UINT16_MAX, reinterpret_cast<__m128i>(values)));
#elif defined(__AVX2__)
        const auto ints = reinterpret_cast<Ints>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(&values))));
#else
        const Ints ints = __builtin_convertvector(values, Ints);
#endif
        return __builtin_convertvector(ints, Floats);
    }
};

template<typename Type>
Floats next(const typename Type::Stored *values) {
    return Type::widen(load<typename Type::Vector>(values));
}

/** Has an entry of `count` elements for each byte of a bitmap. */
template<typename Element, size_t count>
struct alignas(64) ByteTable {
    Element of[256][count];
};

/** The positions of each byte's set bits, in order. */
inline constexpr auto set_bits = [] {
    ByteTable<uint16_t, 8> table{};
    for (unsigned bits = 0; bits < 256; bits++) {
        for (unsigned bit = 0, found = 0; bit < 8; bit++) {
            if ((bits >> bit & 1) != 0) {
                table.of[bits][found++] = static_cast<uint16_t>(bit);
            }
        }
    }
    return table;
}();

#if defined(__AVX512F__)

template<typename Type>
Floats spread(const typename Type::Stored *values, size_t bits) {
    // In place, since on AMD's processors it waits for whatever its destination held before.
    Floats found = next<Type>(values);
    asm("vexpandps %0, %0%{%1%}%{z%}" : "+v"(found) : "Yk"(static_cast<__mmask16>(bits)));
    return found;
}

#elif defined(__AVX2__)

/** For a shuffle of bytes: each of 8 lanes whose bit is set takes the next value's into its top. The rest are negative,
 * which means zero. The shuffle can't leave a half of the vector, so each half has its own 16 bytes to take from. */
template<unsigned value_bytes, unsigned lane_bytes>
inline constexpr auto sources = [] {
    ByteTable<int8_t, size_t{8} * lane_bytes> table{};
    for (unsigned bits = 0; bits < 256; bits++) {
        for (unsigned place = 0, taken = 0; place < 8 * lane_bytes; place++) {
            // Eight narrow values fit both halves. Wide ones are loaded for each half.
            taken = value_bytes == 4 && place == 16 ? 0 : taken;
            const bool is_filled =
                (bits >> place / lane_bytes & 1) != 0 && place % lane_bytes >= lane_bytes - value_bytes;
            table.of[bits][place] = is_filled ? static_cast<int8_t>(taken++) : int8_t{-1};
        }
    }
    return table;
}();

template<typename Type>
Floats spread(const typename Type::Stored *values, size_t bits);

template<>
inline Floats spread<Float32>(const float *values, size_t bits) {
    const __m256i halves =
        _mm256_set_m128i(load<__m128i>(values + __builtin_popcountll(bits & 15)), load<__m128i>(values));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(halves, load<__m256i>(sources<4, 4>.of[bits])));
}

template<>
inline Floats spread<Float16>(const uint16_t *values, size_t bits) {
    return _mm256_cvtph_ps(_mm_shuffle_epi8(load<__m128i>(values), load<__m128i>(sources<2, 2>.of[bits])));
}

template<>
inline Floats spread<BFloat16>(const uint16_t *values, size_t bits) {
    const __m256i twice = _mm256_broadcastsi128_si256(load<__m128i>(values));
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(twice, load<__m256i>(sources<2, 4>.of[bits])));
}

template<>
inline Floats spread<Int8>(const int8_t *values, size_t bits) {
    const __m256i twice = _mm256_broadcastsi128_si256(load<__m128i>(values));
    return _mm256_cvtepi32_ps(_mm256_srai_epi32(_mm256_shuffle_epi8(twice, load<__m256i>(sources<1, 4>.of[bits])), 24));
}

#else

template<typename Type>
Floats spread(const typename Type::Stored *values, size_t bits) {
    const size_t second = bits & 1;
    const size_t third = second + (bits >> 1 & 1);
    const typename Type::Vector picked = {values[0], values[second], values[third], values[third + (bits >> 2 & 1)]};
    return (Ints{1, 2, 4, 8} & static_cast<int32_t>(bits)) != 0 ? Type::widen(picked) : Floats{};
}

#endif

/** The bits of the vector that is `step` vectors into a row of the bitmap. */
inline size_t bits_of_step(const uint8_t *row, int step) {
    return lanes == 16  ? load<uint16_t>(row + int64_t{2} * step)
           : lanes == 8 ? row[step]
                        : row[step / 2] >> step % 2 * 4 & 15U;
}

}  // namespace spillway::sparse::SPILLWAY_SIMD
// NOLINTEND(portability-simd-intrinsics)

#endif
