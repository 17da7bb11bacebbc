#ifndef SPILLWAY_SPARSE_WINDOWS_VECTORS_H
#define SPILLWAY_SPARSE_WINDOWS_VECTORS_H

/** \file
 * The window kernel's vectors, and the library's only intrinsics. Halide has no permutation by a vector of indices.
 */

#include <cstdint>

#include <immintrin.h>

#ifdef __AVX512F__
#define SPILLWAY_WINDOWS_TARGET avx512
#else
#define SPILLWAY_WINDOWS_TARGET avx2
#endif

// NOLINTBEGIN(portability-simd-intrinsics)
namespace spillway::sparse::windows::SPILLWAY_WINDOWS_TARGET {

#ifdef __AVX512F__
constexpr int lanes = 16;
#else
constexpr int lanes = 8;
#endif

using Floats = float __attribute__((vector_size(lanes * 4)));
using Ints = int32_t __attribute__((vector_size(lanes * 4)));
using Words = uint32_t __attribute__((vector_size(lanes * 4)));
using Halves = uint16_t __attribute__((vector_size(lanes * 2)));

#ifdef __AVX512F__

/** The window is two aligned vectors. Only the offsets' low bits count. */
inline Floats look_up(const float *window, Words offsets) {
    return _mm512_permutex2var_ps(_mm512_load_ps(window), reinterpret_cast<__m512i>(offsets),
                                  _mm512_load_ps(window + lanes));
}

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm512_fmadd_ps(a, b, sum);
}

// The forms with no mask make GCC 12 warn of its own header.
inline Floats gather(const float *values, Ints indices) {
    return _mm512_mask_i32gather_ps(Floats{}, UINT16_MAX, reinterpret_cast<__m512i>(indices), values, sizeof(float));
}

inline Ints odd_lanes(const int32_t *pairs) {
    const Ints odd = {1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31};
    return reinterpret_cast<Ints>(_mm512_permutex2var_epi32(_mm512_loadu_si512(pairs), reinterpret_cast<__m512i>(odd),
                                                            _mm512_loadu_si512(pairs + lanes)));
}

inline Floats widen_float16(Halves bits) {
    return _mm512_maskz_cvtph_ps(UINT16_MAX, reinterpret_cast<__m256i>(bits));
}

inline Halves narrow_float16(Floats values) {
    return reinterpret_cast<Halves>(_mm512_maskz_cvtps_ph(UINT16_MAX, values, _MM_FROUND_TO_NEAREST_INT));
}

#else

/** The window is one vector, anywhere. */
inline Floats look_up(const float *window, Words offsets) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(window), reinterpret_cast<__m256i>(offsets));
}

inline Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm256_fmadd_ps(a, b, sum);
}

inline Floats gather(const float *values, Ints indices) {
    return _mm256_i32gather_ps(values, reinterpret_cast<__m256i>(indices), sizeof(float));
}

inline Ints odd_lanes(const int32_t *pairs) {
    return Ints{pairs[1], pairs[3], pairs[5], pairs[7], pairs[9], pairs[11], pairs[13], pairs[15]};
}

inline Floats widen_float16(Halves bits) {
    return _mm256_cvtph_ps(reinterpret_cast<__m128i>(bits));
}

inline Halves narrow_float16(Floats values) {
    return reinterpret_cast<Halves>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

#endif

}  // namespace spillway::sparse::windows::SPILLWAY_WINDOWS_TARGET
// NOLINTEND(portability-simd-intrinsics)

#endif
