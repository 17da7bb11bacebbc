#ifndef SPILLWAY_SUPPORT_HALF_H
#define SPILLWAY_SUPPORT_HALF_H

/** \file
 * The 16-bit types on the host. Rounding is to the nearest, with ties to even.
 */

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace spillway {

inline float from_bfloat16(uint16_t bits) {
    const uint32_t wide = uint32_t{bits} << 16U;
    float value = 0;
    std::memcpy(&value, &wide, sizeof(value));
    return value;
}

inline uint16_t to_bfloat16(float value) {
    uint32_t wide = 0;
    std::memcpy(&wide, &value, sizeof(wide));
    const uint32_t rounded = std::isnan(value) ? wide | 0x400000U : wide + 0x7FFFU + ((wide >> 16U) & 1U);
    return static_cast<uint16_t>(rounded >> 16U);
}

inline float from_float16(uint16_t bits) {
    const int exponent = (bits >> 10) & 0x1F;
    const int fraction = bits & 0x3FF;
    float magnitude = fraction == 0 ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
    if (exponent < 0x1F) {
        magnitude =
            std::ldexp(static_cast<float>(exponent > 0 ? fraction + 0x400 : fraction), std::max(exponent, 1) - 25);
    }
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

inline uint16_t to_float16(float value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    const float magnitude = std::abs(value);
    if (!(magnitude < 65520.0F)) {
        return static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7E00 : 0x7C00));
    }
    // The leading bit, and a fraction that rounds up to the next power of two, carry into the exponent.
    const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
    const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
    return static_cast<uint16_t>(sign | (((exponent + 14) << 10) + steps));
}

}  // namespace spillway

#endif
