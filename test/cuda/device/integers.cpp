// The integer and bit instructions.

#include <algorithm>

#include "cuda/device/decoder.h"

namespace spillway::test::ptx {
namespace {

using Word = uint64_t;

constexpr Type u32{'u', 32};

/** Holds any value of any integer type. */
__int128_t value_of(Type type, Word bits) {
    return type.kind == 's' ? __int128_t{static_cast<int64_t>(type.extend(bits))} : __int128_t{type.extend(bits)};
}

/** A number that orders as the value does. */
Word rank(Type type, Word bits) {
    return (bits << (64 - type.bits)) ^ (type.kind == 's' ? Word{1} << 63 : 0);
}

Word low_bits(Word count) {
    return count >= 64 ? ~Word{0} : (Word{1} << count) - 1;
}

Formula product(Mnemonic &name, Type type) {
    const Word addend = name.opcode == "mad" ? ~Word{0} : 0;
    switch (name.take_one_of({"lo", "wide", "hi"}).value_or(3)) {
    case 0:
        return each_lane([=](Word a, Word b, Word c) { return a * b + (c & addend); });
    case 1:
        return each_lane([=](Word a, Word b, Word c) { return type.extend(a) * type.extend(b) + (c & addend); });
    case 2:
        return each_lane([=](Word a, Word b, Word c) {
            return (__uint128_t(value_of(type, a)) * __uint128_t(value_of(type, b)) >> type.bits) + (c & addend);
        });
    default:
        return {};
    }
}

Formula comparison(Mnemonic &name, Type type) {
    // Bit 0 of a relation is for less, bit 1 for equal and bit 2 for greater.
    const auto found = name.take_one_of({"lt", "eq", "le", "gt", "ne", "ge"});
    const Word relation = found.value_or(0) + 1;
    const Formula formula = each_lane([=](Word a, Word b) {
        return relation >> (int{rank(type, a) >= rank(type, b)} + int{rank(type, a) > rank(type, b)}) & 1;
    });
    return found ? formula : Formula();
}

Word extract_field(Type type, Word a, Word first, Word length) {
    const auto bits = static_cast<Word>(type.bits);
    if (length == 0 || (first >= bits && type.kind != 's')) {
        return 0;
    }
    first = std::min(first, bits - 1);
    return Type{type.kind, static_cast<int>(std::min(length, bits - first))}.extend(a >> first);
}

Word permute_bytes(Word a, Word b, Word selectors) {
    const Word bytes = u32.extend(a) | b << 32;
    Word result = 0;
    for (int i = 0; i < 4; i++, selectors >>= 4) {
        const Word byte = bytes >> (selectors & 7) * 8 & 0xFF;
        result |= ((selectors & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
}

Formula funnel_shift(Mnemonic &name) {
    const bool is_left = name.take_one_of({"l", "r"}) == 0;
    const bool wraps = name.take_one_of({"wrap", "clamp"}) == 0;
    return each_lane([=](Word a, Word b, Word c) {
        const Word count = wraps ? c & 31 : std::min<Word>(u32.extend(c), 32);
        return (u32.extend(a) | b << 32) >> (is_left ? 32 - count : count);
    });
}

Formula dot_product(Mnemonic &name) {
    const int terms = name.opcode == "dp4a" ? 4 : 2;
    const int skipped = terms == 2 && name.take_one_of({"lo", "hi"}) == 1 ? 16 : 0;
    const Type left{name.types.front().kind, 32 / terms};
    const Type right{name.types.back().kind, 8};
    return each_lane([=](Word a, Word b, Word c) {
        for (int i = 0; i < terms; i++) {
            c += left.extend(a >> i * left.bits) * right.extend(b >> (skipped + i * 8));
        }
        return c;
    });
}

Formula plain_formula(const std::string &opcode, Type type) {
    const auto bits = static_cast<Word>(type.bits);
    // Dividing by zero gives an unspecified value, and no fault.
    const std::map<std::string, Formula> formulas = {
        {"add", each_lane([](Word a, Word b) { return a + b; })},
        {"sub", each_lane([](Word a, Word b) { return a - b; })},
        {"neg", each_lane([](Word a) { return 0 - a; })},
        {"and", each_lane([](Word a, Word b) { return a & b; })},
        {"or", each_lane([](Word a, Word b) { return a | b; })},
        {"xor", each_lane([](Word a, Word b) { return a ^ b; })},
        {"not", each_lane([](Word a) { return ~a; })},
        {"abs", each_lane([=](Word a) { return value_of(type, a) < 0 ? 0 - a : a; })},
        {"min", each_lane([=](Word a, Word b) { return rank(type, a) < rank(type, b) ? a : b; })},
        {"max", each_lane([=](Word a, Word b) { return rank(type, a) < rank(type, b) ? b : a; })},
        {"div",
         each_lane([=](Word a, Word b) { return type.extend(b) == 0 ? -1 : value_of(type, a) / value_of(type, b); })},
        {"rem",
         each_lane([=](Word a, Word b) { return type.extend(b) == 0 ? -1 : value_of(type, a) % value_of(type, b); })},
        {"shl", each_lane([=](Word a, Word b) { return u32.extend(b) >= bits ? 0 : a << u32.extend(b); })},
        {"shr", each_lane([=](Word a, Word b) { return value_of(type, a) >> std::min(u32.extend(b), bits); })},
        {"popc", each_lane([=](Word a) { return __builtin_popcountll(type.extend(a)); })},
        {"clz", each_lane([=](Word a) { return type.extend(a) == 0 ? type.bits : __builtin_clzll(a << (64 - bits)); })},
        {"prmt", each_lane(permute_bytes)},
        {"bfe", each_lane([=](Word a, Word b, Word c) { return extract_field(type, a, b & 0xFF, c & 0xFF); })},
        {"bfi", each_lane([=](Word a, Word b, Word first, Word length) {
             const Word shift = first & 0xFF;
             return shift >= bits ? b : b ^ ((b ^ a << shift) & low_bits(length & 0xFF) << shift);
         })},
    };
    return formulas.count(opcode) != 0 ? formulas.at(opcode) : Formula();
}

}  // namespace

Formula integer_formula(Mnemonic &name) {
    const Type type = name.types.front();
    if (name.opcode == "mul" || name.opcode == "mad") {
        return product(name, type);
    }
    if (name.opcode == "dp4a" || name.opcode == "dp2a") {
        return dot_product(name);
    }
    return name.opcode == "setp"  ? comparison(name, type)
           : name.opcode == "shf" ? funnel_shift(name)
                                  : plain_formula(name.opcode, type);
}

}  // namespace spillway::test::ptx
