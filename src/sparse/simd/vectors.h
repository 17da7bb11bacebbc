#ifndef SPILLWAY_SPARSE_SIMD_VECTORS_H
#define SPILLWAY_SPARSE_SIMD_VECTORS_H

/** \file
 * Vectors, and the activations' types in them, for the kernels that need a shuffle that Halide can't express.
 *
 * Those are compiled once for each instruction set, into a namespace of that name. They must call no inline function
 * from outside it, since the linker could keep their copy for a processor that can't run it.
 */

#include <cstdint>
#include <cstring>

#if defined(__AVX512F__)
#define SPILLWAY_SIMD avx512
#elif defined(__AVX2__)
#define SPILLWAY_SIMD avx2
#else
#define SPILLWAY_SIMD baseline
#endif

#ifdef __AVX2__
#include <immintrin.h>
#else
#include "support/half.h"
#endif

// NOLINTBEGIN(portability-simd-intrinsics)
namespace spillway::sparse::SPILLWAY_SIMD {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif

using Floats = float __attribute__((vector_size(lanes * 4)));
using Ints = int32_t __attribute__((vector_size(lanes * 4)));
using Words = uint32_t __attribute__((vector_size(lanes * 4)));
using Halves = uint16_t __attribute__((vector_size(lanes * 2)));

template<typename Vector>
Vector load(const void *from) {
    Vector values;
    std::memcpy(&values, from, sizeof(values));
    return values;
}

template<typename Vector>
void store(void *to, Vector values) {
    std::memcpy(to, &values, sizeof(values));
}

inline int least(int a, int b) {
    return a < b ? a : b;
}

#if defined(__AVX512F__)

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm512_fmadd_ps(a, b, sum);
}

// The forms with no mask make GCC 12 warn of its own header.
inline Words extend(Halves bits) {
    return reinterpret_cast<Words>(_mm512_maskz_cvtepu16_epi32(UINT16_MAX, reinterpret_cast<__m256i>(bits)));
}

inline Floats widen_float16(Halves bits) {
    return _mm512_maskz_cvtph_ps(UINT16_MAX, reinterpret_cast<__m256i>(bits));
}

inline Halves narrow_float16(Floats values) {
    return reinterpret_cast<Halves>(_mm512_maskz_cvtps_ph(UINT16_MAX, values, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(__AVX2__)

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm256_fmadd_ps(a, b, sum);
}

// GCC would convert each half of the vector apart.
inline Words extend(Halves bits) {
    return reinterpret_cast<Words>(_mm256_cvtepu16_epi32(reinterpret_cast<__m128i>(bits)));
}

inline Floats widen_float16(Halves bits) {
    return _mm256_cvtph_ps(reinterpret_cast<__m128i>(bits));
}

inline Halves narrow_float16(Floats values) {
    return reinterpret_cast<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

#else

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
    return a * b + sum;
}

inline Words extend(Halves bits) {
    return __builtin_convertvector(bits, Words);
}

inline Floats widen_float16(Halves bits) {
    return Floats{from_float16(bits[0]), from_float16(bits[1]), from_float16(bits[2]), from_float16(bits[3])};
}

inline Halves narrow_float16(Floats values) {
    return Halves{to_float16(values[0]), to_float16(values[1]), to_float16(values[2]), to_float16(values[3])};
}

#endif

struct Float32 {
    using Stored = float;
    using Vector = Floats;
    static Floats widen(Floats values) {
        return values;
    }
    static Floats narrow(Floats values) {
        return values;
    }
};

struct Float16 {
    using Stored = uint16_t;
    using Vector = Halves;
    static constexpr auto widen = widen_float16;
    static constexpr auto narrow = narrow_float16;
};

struct BFloat16 {
    using Stored = uint16_t;
    using Vector = Halves;
    static Floats widen(Halves bits) {
        return reinterpret_cast<Floats>(extend(bits) << 16);
    }
    static Halves narrow(Floats values) {
        constexpr int32_t infinity = 0x7F800000;
        const auto bits = reinterpret_cast<Words>(values);
        const Ints is_nan = (reinterpret_cast<Ints>(values) & INT32_MAX) > infinity;
        return __builtin_convertvector((is_nan ? bits | 0x400000 : bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, Halves);
    }
};

/** Up to `count` values, and then zeros. */
template<typename Type>
Floats load_some(const typename Type::Stored *from, int64_t stride, int count) {
    if (stride == 1 && count >= lanes) {
        return Type::widen(load<typename Type::Vector>(from));
    }
    typename Type::Vector values = {};
    for (int lane = 0; lane < least(count, lanes); lane++) {
        values[lane] = from[lane * stride];
    }
    return Type::widen(values);
}

template<typename Type>
void store_some(Floats values, typename Type::Stored *to, int64_t stride, int count) {
    const typename Type::Vector stored = Type::narrow(values);
    if (stride == 1 && count >= lanes) {
        store(to, stored);
        return;
    }
    for (int lane = 0; lane < least(count, lanes); lane++) {
        to[lane * stride] = stored[lane];
    }
}

/** Stores a sample's sums, with the bias added and ReLU if it is asked for. `sums` is in whole vectors. */
template<typename Type>
void store_sums(const float *sums, const float *bias, bool relu, int count, typename Type::Stored *to, int64_t stride) {
    for (int row = 0; row < count; row += lanes) {
        const Floats sum = load<Floats>(sums + row) + load_some<Float32>(bias + row, 1, count - row);
        store_some<Type>(relu ? (sum <= 0 ? Floats{} : sum) : sum, to + row * stride, stride, count - row);
    }
}

/** Copies a sample's features as float32, and then zeros up to `end`. Returns whether all are finite. */
template<typename Type>
bool widen_sample(const typename Type::Stored *from, int64_t stride, int count, float *to, int end) {
    Words zero_if_finite = {};
    for (int column = 0; column < end; column += lanes) {
        const Floats values =
            column < count ? load_some<Type>(from + column * stride, stride, count - column) : Floats{};
        store(to + column, values);
        zero_if_finite |= reinterpret_cast<Words>(values * 0.0F);
    }
    uint32_t bits = 0;
    for (int lane = 0; lane < lanes; lane++) {
        bits |= zero_if_finite[lane];
    }
    return (bits & INT32_MAX) == 0;
}

}  // namespace spillway::sparse::SPILLWAY_SIMD
// NOLINTEND(portability-simd-intrinsics)

#endif
