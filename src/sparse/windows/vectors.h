#ifndef SPILLWAY_SPARSE_WINDOWS_VECTORS_H
#define SPILLWAY_SPARSE_WINDOWS_VECTORS_H

/** \file
 * The window kernel's intrinsics, for AVX-512 and AVX2. `look_up` permutes a window of X by a vector of indices, which
 * is the operation that Halide lacks.
 */

#include "sparse/simd/vectors.h"

// NOLINTBEGIN(portability-simd-intrinsics)
namespace spillway::sparse::SPILLWAY_SIMD {

#ifdef __AVX512F__

/** The window is two aligned vectors. Only the offsets' low bits count. */
inline Floats look_up(const float *window, Words offsets) {
    return _mm512_permutex2var_ps(_mm512_load_ps(window), reinterpret_cast<__m512i>(offsets),
                                  _mm512_load_ps(window + lanes));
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

#else

/** The window is one vector, anywhere. */
inline Floats look_up(const float *window, Words offsets) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(window), reinterpret_cast<__m256i>(offsets));
}

inline Floats gather(const float *values, Ints indices) {
    return _mm256_i32gather_ps(values, reinterpret_cast<__m256i>(indices), sizeof(float));
}

inline Ints odd_lanes(const int32_t *pairs) {
    return Ints{pairs[1], pairs[3], pairs[5], pairs[7], pairs[9], pairs[11], pairs[13], pairs[15]};
}

#endif

}  // namespace spillway::sparse::SPILLWAY_SIMD
// NOLINTEND(portability-simd-intrinsics)

#endif
