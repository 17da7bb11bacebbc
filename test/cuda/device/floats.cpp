// The floating-point instructions, and conversions. Those that a GPU only approximates are exact here.

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstring>

#include "cuda/device/decoder.h"
#include "support/half.h"

namespace spillway::test::ptx {
namespace {

using Word = uint64_t;

template<typename To, typename From>
To same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof(to));
    return to;
}

/** How an instruction reads and writes its type. A double has enough bits to round a float's result once. */
struct Format {
    Type type;
    bool flushes = false;
    bool saturates = false;

    float flush(float value) const {
        return flushes && std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
    }

    double read(Word bits) const {
        const auto half = static_cast<uint16_t>(bits);
        return type.bits == 32    ? flush(same_bits<float>(static_cast<uint32_t>(bits)))
               : type.bits == 64  ? same_bits<double>(bits)
               : type.kind == 'f' ? from_float16(half)
                                  : from_bfloat16(half);
    }

    template<typename Real>
    Word write(Real value) const {
        value = !saturates ? value : value > 0 ? std::min<Real>(value, 1) : 0;
        const auto single = static_cast<float>(value);
        return type.bits == 32    ? same_bits<uint32_t>(flush(single))
               : type.bits == 64  ? same_bits<Word>(static_cast<double>(value))
               : type.kind == 'f' ? to_float16(single)
                                  : to_bfloat16(single);
    }
};

/** In the order of PTX's n, z, m and p. */
Formula with_rounding(size_t rounding, const Formula &formula) {
    constexpr std::array<int, 4> modes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (rounding == 0 || !formula) {
        return formula;
    }
    return [formula, mode = modes.at(rounding)](const Sources &sources, Lanes &result) {
        std::fesetround(mode);
        formula(sources, result);
        std::fesetround(FE_TONEAREST);
    };
}

/** Those to 16 bits only round to the nearest. */
size_t take_rounding(Mnemonic &name) {
    return name.types.front().bits == 16 ? name.take_one_of({"rn"}).value_or(0)
                                         : name.take_one_of({"rn", "rz", "rm", "rp"}).value_or(0);
}

Formula comparison(Mnemonic &name, Format format) {
    // Bit 0 of a relation is for less, bit 1 for equal, bit 2 for greater and bit 3 for unordered.
    const auto found =
        name.take_one_of({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
    const Word relation = found.value_or(0) + 1;
    const Formula formula = each_lane([=](Word a, Word b) {
        const double x = format.read(a);
        const double y = format.read(b);
        return relation >> (x < y ? 0 : x == y ? 1 : x > y ? 2 : 3) & 1;
    });
    return found ? formula : Formula();
}

template<typename Real>
Formula on_reals(Format format, Real real) {
    if constexpr (std::is_invocable_v<Real, double>) {
        return each_lane([=](Word a) { return format.write(real(format.read(a))); });
    } else {
        return each_lane([=](Word a, Word b) { return format.write(real(format.read(a), format.read(b))); });
    }
}

Formula plain_formula(const std::string &opcode, Format format) {
    const Formula fused = each_lane([=](Word a, Word b, Word c) {
        const auto single = [&](Word bits) { return static_cast<float>(format.read(bits)); };
        return format.type.bits == 32 ? format.write(std::fma(single(a), single(b), single(c)))
                                      : format.write(std::fma(format.read(a), format.read(b), format.read(c)));
    });
    const std::map<std::string, Formula> formulas = {
        {"fma", fused},
        {"add", on_reals(format, [](double a, double b) { return a + b; })},
        {"sub", on_reals(format, [](double a, double b) { return a - b; })},
        {"mul", on_reals(format, [](double a, double b) { return a * b; })},
        {"div", on_reals(format, [](double a, double b) { return a / b; })},
        {"min", on_reals(format, [](double a, double b) { return std::fmin(a, b); })},
        {"max", on_reals(format, [](double a, double b) { return std::fmax(a, b); })},
        {"copysign", on_reals(format, [](double a, double b) { return std::copysign(b, a); })},
        {"neg", on_reals(format, [](double a) { return -a; })},
        {"abs", on_reals(format, [](double a) { return std::abs(a); })},
        {"rcp", on_reals(format, [](double a) { return 1 / a; })},
        {"sqrt", on_reals(format, [](double a) { return std::sqrt(a); })},
        {"rsqrt", on_reals(format, [](double a) { return 1 / std::sqrt(a); })},
        {"ex2", on_reals(format, [](double a) { return std::exp2(a); })},
        {"lg2", on_reals(format, [](double a) { return std::log2(a); })},
    };
    return formulas.count(opcode) != 0 ? formulas.at(opcode) : Formula();
}

/** A long double holds every 64-bit integer. */
long double real_of(Type type, Word bits) {
    const Word extended = type.extend(bits);
    return type.kind == 's' ? static_cast<long double>(static_cast<int64_t>(extended)) : extended;
}

Word clamped_integer(Type type, long double value) {
    const long double past_highest = std::ldexp(1.0L, type.kind == 's' ? type.bits - 1 : type.bits);
    value = std::isnan(value) ? 0 : std::clamp(value, type.kind == 's' ? -past_highest : 0, past_highest - 1);
    return value < 0 ? static_cast<Word>(static_cast<int64_t>(value)) : static_cast<Word>(value);
}

}  // namespace

Formula float_formula(Mnemonic &name) {
    const Type type = name.types.front();
    const Format format{type, name.take("ftz"), name.take("sat")};
    name.take_one_of({"approx", "full"});
    return name.opcode == "setp" ? comparison(name, format)
                                 : with_rounding(take_rounding(name), plain_formula(name.opcode, format));
}

Formula conversion_formula(Mnemonic &name) {
    const Format to{name.types.front(), name.take("ftz"), name.take("sat")};
    const Format from{name.types.back(), to.flushes};
    if (!to.type.is_float() && !from.type.is_float() && !to.saturates) {
        return each_lane([=](Word a) { return to.type.extend(from.type.extend(a)); });
    }
    const auto whole = name.take_one_of({"rni", "rzi", "rmi", "rpi"});
    const auto convert = [=](Word a) {
        long double value = from.type.is_float() ? from.read(a) : real_of(from.type, a);
        value = whole ? std::nearbyint(value) : value;
        return to.type.is_float() ? to.write(value) : clamped_integer(to.type, value);
    };
    return with_rounding(whole.value_or(take_rounding(name)),
                         to.type.is_pair ? each_lane([=](Word a, Word b) { return convert(a) << 16 | convert(b); })
                                         : each_lane(convert));
}

}  // namespace spillway::test::ptx
