#include "cuda/device/decoder.h"

#include <algorithm>
#include <sstream>
#include <utility>

namespace spillway::test::ptx {
namespace {

using Kind = Instruction::Kind;

std::optional<Type> type_named(const std::string &word) {
    static const std::map<std::string, Type> types = [] {
        std::map<std::string, Type> all = {{"pred", {'b', 1}},         {"bf16", {'h', 16}},
                                           {"f16x2", {'f', 16, true}}, {"bf16x2", {'h', 16, true}},
                                           {"s16x2", {'s', 16, true}}, {"u16x2", {'u', 16, true}}};
        for (const char kind : {'b', 'u', 's', 'f'}) {
            for (const int bits : {8, 16, 32, 64}) {
                all[kind + std::to_string(bits)] = {kind, bits};
            }
        }
        return all;
    }();
    return types.count(word) != 0 ? std::optional(types.at(word)) : std::nullopt;
}

/** Applies a formula for 16 bits to both halves. */
Formula on_pairs(const Formula &half) {
    return [half](const Sources &sources, Lanes &result) {
        std::array<Lanes, 3> upper{};
        for (size_t i = 0; i < upper.size(); i++) {
            std::transform(sources[i]->begin(), sources[i]->end(), upper[i].begin(),
                           [](uint64_t a) { return a >> 16; });
        }
        Lanes high;
        half({&upper[0], &upper[1], &upper[2], sources[3]}, high);  // NOLINT(readability-container-data-pointer)
        half(sources, result);
        std::transform(result.begin(), result.end(), high.begin(), result.begin(),
                       [](uint64_t a, uint64_t b) { return (a & 0xFFFF) | b << 16; });
    };
}

Formula arithmetic_formula(Mnemonic &name) {
    const Type type = name.types.front();
    if (name.opcode == "cvt") {
        return conversion_formula(name);
    }
    if (name.opcode == "selp") {
        return each_lane([](uint64_t a, uint64_t b, uint64_t c) { return (c & 1) != 0 ? a : b; });
    }
    const Formula formula = type.is_float() ? float_formula(name) : integer_formula(name);
    return formula && type.is_pair ? on_pairs(formula) : formula;
}

/** Each result is the next field of the source, from a bit of it. */
void unpack(Instruction &instruction, Type field, uint64_t first_bit) {
    for (size_t i = 0; i < instruction.results.size(); i++) {
        const uint64_t shift = first_bit + i * static_cast<uint64_t>(field.bits);
        instruction.formulas.push_back(each_lane([=](uint64_t a) { return field.extend(a >> shift); }));
    }
}

void decode_move(Instruction &instruction) {
    const int bits = instruction.type.bits;
    const size_t parts = instruction.sources.size();
    if (parts <= 1) {
        unpack(instruction, {'b', bits / static_cast<int>(instruction.results.size())}, 0);
        return;
    }
    const Type part{'b', bits / static_cast<int>(parts)};
    instruction.formulas = {each_lane([=](uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
        const auto join = [&](uint64_t low, uint64_t high) { return part.extend(low) | high << part.bits; };
        return join(a, parts == 2 ? b : join(b, join(c, d)));
    })};
}

/** add.cc, addc, mad.lo.cc and their kin: a sum of two terms and a carry, which can set the carry. */
void decode_carry(Mnemonic &name, Instruction &instruction) {
    const bool takes_carry = name.opcode.back() == 'c';
    const bool subtracts = name.opcode.rfind("sub", 0) == 0;
    const bool multiplies = name.opcode.rfind("mad", 0) == 0;
    const bool sets_carry = name.take("cc");
    const Type type = name.types.front();
    const Type bits{'u', type.bits};
    const int shift = multiplies && name.take_one_of({"lo", "hi"}) == 1 ? type.bits : 0;
    const auto sum = [=](uint64_t a, uint64_t b, uint64_t c, uint64_t carry) {
        const auto widen = [&](uint64_t value) {
            return type.kind == 's' ? __uint128_t(static_cast<int64_t>(type.extend(value))) : bits.extend(value);
        };
        const __uint128_t first = bits.extend(multiplies ? static_cast<uint64_t>(widen(a) * widen(b) >> shift) : a);
        const __uint128_t second = __uint128_t{bits.extend(multiplies ? c : b)} + (takes_carry ? carry & 1 : 0);
        return subtracts ? first - second : first + second;
    };
    instruction.sources.resize(4, Carry);
    instruction.formulas = {each_lane(sum)};
    if (sets_carry) {
        instruction.results.push_back(Carry);
        instruction.formulas.push_back(each_lane(
            [=](uint64_t a, uint64_t b, uint64_t c, uint64_t carry) { return sum(a, b, c, carry) >> type.bits & 1; }));
    }
}

Window take_space(Mnemonic &name) {
    constexpr std::array<Window, 4> windows = {Generic, Generic, Shared, Local};
    return windows.at(name.take_one_of({"global", "const", "shared", "local"}).value_or(0));
}

/** Its formula takes the old value, then the other operands. */
Formula atomic_formula(Mnemonic &name) {
    const Type type = name.types.front();
    name.take_one_of({"relaxed", "acquire", "release", "acq_rel"});
    name.take_one_of({"cta", "gpu", "sys"});
    if (name.take("cas")) {
        return each_lane([=](uint64_t old, uint64_t b, uint64_t c) { return type.extend(old ^ b) == 0 ? c : old; });
    }
    if (name.take("exch")) {
        return each_lane([](uint64_t /*old*/, uint64_t b) { return b; });
    }
    if (name.take("inc")) {
        return each_lane([=](uint64_t old, uint64_t b) { return type.extend(old) >= type.extend(b) ? 0 : old + 1; });
    }
    const std::vector<std::string> operations = {"add", "min", "max", "and", "or", "xor"};
    const auto operation = name.take_one_of(operations);
    name.opcode = operation ? operations[*operation] : "";
    return arithmetic_formula(name);
}

Kind decode_memory(Mnemonic &name, Instruction &instruction) {
    name.take_one_of({"v2", "v4"});
    name.take("volatile");
    if (name.opcode == "ld" && name.take("param")) {
        unpack(instruction, instruction.type, instruction.offset * 8);
        instruction.is_move = true;
        return Kind::Compute;
    }
    instruction.space = take_space(name);
    instruction.is_non_coherent = name.take("nc");
    if (name.opcode == "atom" || name.opcode == "red") {
        instruction.formulas = {atomic_formula(name)};
        return Kind::Atomic;
    }
    // LLVM makes this of an atomic add of 0.
    if (name.opcode == "ld" && name.take("relaxed")) {
        name.take_one_of({"cta", "gpu", "sys"});
        instruction.formulas = {each_lane([](uint64_t old) { return old; })};
        return Kind::Atomic;
    }
    return name.opcode == "ld" ? Kind::Load : Kind::Store;
}

/** Only m16n8k16, on two 16-bit matrices of one type, with sums in float32. */
Kind decode_mma(Mnemonic &name, Instruction &instruction) {
    const std::vector<std::string> form = {"sync", "aligned", "m16n8k16", "row", "col"};
    const auto is = [&](size_t operand, char kind, int bits) {
        return name.types.at(operand).kind == kind && name.types.at(operand).bits == bits;
    };
    if (std::exchange(name.modifiers, {}) != form || name.types.size() != 4) {
        return Kind::Unknown;
    }
    instruction.type = name.types[1];
    const bool has_types = instruction.type.is_float() && is(0, 'f', 32) && is(1, instruction.type.kind, 16) &&
                           is(2, instruction.type.kind, 16) && is(3, 'f', 32);
    return has_types && instruction.results.size() == 4 && instruction.sources.size() == 10 ? Kind::Mma : Kind::Unknown;
}

Kind decode_typed(Mnemonic &name, Instruction &instruction) {
    const std::string opcode = name.opcode;
    instruction.type = name.types.front();
    if (opcode == "ld" || opcode == "st" || opcode == "atom" || opcode == "red") {
        return decode_memory(name, instruction);
    }
    if (opcode == "shfl") {
        name.take("sync");
        const auto direction = name.take_one_of({"up", "down", "bfly", "idx"});
        instruction.direction = static_cast<Instruction::Direction>(direction.value_or(0));
        return direction && instruction.results.size() == 1 ? Kind::Shuffle : Kind::Unknown;
    }
    if (opcode == "mma") {
        return decode_mma(name, instruction);
    }
    instruction.is_move = opcode == "mov" || opcode == "cvta";
    if (opcode == "mov") {
        decode_move(instruction);
    } else if (opcode == "cvta") {
        const bool to_space = name.take("to");
        const uint64_t base = take_space(name) << window_bits;
        instruction.formulas = {each_lane([=](uint64_t a) { return to_space ? a - base : a + base; })};
    } else if (opcode == "addc" || opcode == "subc" || opcode == "madc" ||
               std::count(name.modifiers.begin(), name.modifiers.end(), "cc") != 0) {
        decode_carry(name, instruction);
    } else if (opcode == "setp" && instruction.type.is_pair) {
        const Formula both = arithmetic_formula(name);
        instruction.formulas = {both, [both](const Sources &sources, Lanes &result) {
                                    both(sources, result);
                                    std::for_each(result.begin(), result.end(), [](uint64_t &a) { a >>= 16; });
                                }};
    } else {
        instruction.formulas = {arithmetic_formula(name)};
    }
    const bool fits = instruction.formulas.size() == instruction.results.size() &&
                      instruction.sources.size() <= std::tuple_size_v<Sources>;
    return fits ? Kind::Compute : Kind::Unknown;
}

Kind decode_control(Mnemonic &name, const Instruction &instruction) {
    if (name.opcode == "bar" || name.opcode == "barrier") {
        name.take("aligned");
        return name.take("sync") && instruction.sources.empty() ? Kind::Barrier : Kind::Unknown;
    }
    if (name.opcode == "prefetch") {
        return name.take("global") && name.take("L2") ? Kind::Prefetch : Kind::Unknown;
    }
    name.take("uni");
    const std::map<std::string, Kind> kinds = {
        {"bra", Kind::Branch}, {"ret", Kind::Exit}, {"exit", Kind::Exit}, {"trap", Kind::Trap}};
    return kinds.count(name.opcode) != 0 ? kinds.at(name.opcode) : Kind::Unknown;
}

}  // namespace

Mnemonic::Mnemonic(const std::string &name) {
    std::istringstream words(name);
    std::getline(words, opcode, '.');
    for (std::string word; std::getline(words, word, '.');) {
        const std::optional<Type> type = type_named(word);
        type ? types.push_back(*type) : modifiers.push_back(word);
    }
}

bool Mnemonic::take(const std::string &modifier) {
    return take_one_of({modifier}).has_value();
}

std::optional<size_t> Mnemonic::take_one_of(const std::vector<std::string> &choices) {
    const auto found = std::find_first_of(choices.begin(), choices.end(), modifiers.begin(), modifiers.end());
    if (found == choices.end()) {
        return std::nullopt;
    }
    modifiers.erase(std::find(modifiers.begin(), modifiers.end(), *found));
    return found - choices.begin();
}

void decode(Mnemonic name, Instruction &instruction) {
    const Kind kind = name.types.empty() ? decode_control(name, instruction) : decode_typed(name, instruction);
    const auto is_empty = [](const Formula &formula) { return !formula; };
    const bool is_known =
        name.modifiers.empty() && std::none_of(instruction.formulas.begin(), instruction.formulas.end(), is_empty);
    instruction.kind = is_known ? kind : Kind::Unknown;
}

}  // namespace spillway::test::ptx
