// The bit arithmetic behind numbers.h. float16 uses the hardware's conversions where the target has them.

#include "numbers.h"

namespace spillway::sparse::stages {
namespace {

using Halide::cast;
using Halide::reinterpret;

constexpr int float_infinity = 0x7F800000;
/** As signed integers, -0 is the least float, and the negative NaNs come just after this. */
constexpr int negative_infinity = -0x800000;
constexpr int exponent_gap = (127 - 15) << 23;

bool converts_float16(const Halide::Target &target) {
    return target.has_feature(target.has_gpu_feature() ? Halide::Target::CUDA : Halide::Target::F16C);
}

/** Its bits, as an unsigned number of the type's width. */
Expr infinity_of(Type type) {
    return type == Type::Float32 ? Expr(uint32_t{float_infinity})
                                 : Expr(static_cast<uint16_t>(type == Type::Float16 ? 0x7C00 : 0x7F80));
}

Expr widen_float16(const Expr &stored) {
    const Expr bits = cast<int32_t>(stored);
    const Expr magnitude = bits & 0x7FFF;
    const Expr subnormal = reinterpret<int32_t>(cast<float>(magnitude) * 0x1p-24F);
    const Expr wide = select(magnitude < 0x400, subnormal, magnitude < 0x7C00, (magnitude << 13) + exponent_gap,
                             (magnitude << 13) | float_infinity);
    return reinterpret<float>(reinterpret<uint32_t>(wide) | (cast<uint32_t>(bits & 0x8000) << 16));
}

Expr narrow_float16(const Expr &value) {
    constexpr int smallest_normal = 0x38800000;
    constexpr int rounds_to_infinity = 0x477FF000;
    const Expr bits = reinterpret<int32_t>(value);
    const Expr magnitude = bits & INT32_MAX;
    // Floats just above a half are spaced as float16's subnormals are, so the sum does the rounding.
    const Expr subnormal = reinterpret<int32_t>(reinterpret<float>(magnitude) + 0.5F) & 0x7FF;
    const Expr normal = (magnitude - exponent_gap + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
    const Expr rounded = select(magnitude < smallest_normal, subnormal, magnitude < rounds_to_infinity, normal,
                                magnitude <= float_infinity, 0x7C00, 0x7E00);
    return cast<uint16_t>(rounded | ((bits >> 16) & 0x8000));
}

Expr narrow_bfloat16(const Expr &value) {
    const Expr bits = reinterpret<uint32_t>(value);
    return cast<uint16_t>(select(is_nan_bits(value), bits | 0x400000, bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

}  // namespace

Halide::Type stored_type(Type type) {
    return type == Type::Float32 ? Halide::Float(32) : Halide::UInt(16);
}

Expr widen(const Expr &stored, Type type, const Halide::Target &target) {
    if (type == Type::Float16) {
        return converts_float16(target) ? cast<float>(reinterpret<Halide::float16_t>(stored)) : widen_float16(stored);
    }
    return type == Type::BFloat16 ? reinterpret<float>(cast<uint32_t>(stored) << 16) : stored;
}

Expr narrow(const Expr &value, Type type, const Halide::Target &target) {
    if (type == Type::Float16) {
        return converts_float16(target) ? reinterpret<uint16_t>(cast<Halide::float16_t>(value)) : narrow_float16(value);
    }
    return type == Type::BFloat16 ? narrow_bfloat16(value) : value;
}

Expr is_nan_bits(const Expr &value) {
    return (reinterpret<int32_t>(value) & INT32_MAX) > float_infinity;
}

Expr is_non_finite(const Expr &stored, Type type) {
    const Expr exponent = infinity_of(type);
    return (reinterpret(exponent.type(), stored) & exponent) == exponent;
}

Expr rectify(const Expr &value, const Expr &enabled) {
    const Expr bits = reinterpret<int32_t>(value);
    return reinterpret<float>(select(bits <= select(enabled, negative_infinity, INT32_MIN), 0, bits));
}

Expr unless_zero(const Expr &factor, const Expr &value) {
    return reinterpret<float>(reinterpret<int32_t>(value) & select(factor == 0, 0, -1));
}

Expr is_cut_off(const Expr &stored, Type type) {
    // Unsigned throughout, since Halide takes a cast from uint32 to int32 never to wrap.
    const Halide::Type word = Halide::UInt(stored.type().bits());
    const auto constant = [&](uint64_t value) { return Halide::Internal::make_const(word, value); };
    const Expr bits = reinterpret(word, stored);
    return bits == constant(0) || (bits ^ constant(uint64_t{1} << (word.bits() - 1))) <= infinity_of(type);
}

}  // namespace spillway::sparse::stages
