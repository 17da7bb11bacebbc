// The fragments are those of "Matrix Fragments for mma.m16n8k16 with floating point type" in the PTX manual. A lane is
// in a group of four, and its 16-bit elements go two to a register, the first in the low half.

#include "cuda/device/mma.h"

#include <cstring>

#include "support/half.h"

namespace spillway::test::ptx {
namespace {

constexpr size_t rows = 16;
constexpr size_t depth = 16;
constexpr size_t columns = 8;

/** Where each matrix's registers start among the sources. */
constexpr size_t first_of_a = 0;
constexpr size_t first_of_b = 4;
constexpr size_t first_of_c = 6;

struct Element {
    double value;
    bool is_doubted;
};

}  // namespace

void multiply_matrices(const Instruction &instruction, Registers &registers, Mask lanes) {
    if (lanes != ~Mask{0}) {
        throw Fault("only some of a warp's lanes reach an mma");
    }
    const auto element = [&](size_t first, size_t lane, size_t i) {
        const Value pair = registers.get(instruction.sources[first + i / 2], lane);
        const auto bits = static_cast<uint16_t>(pair.bits >> i % 2 * 16);
        return Element{instruction.type.kind == 'f' ? from_float16(bits) : from_bfloat16(bits),
                       static_cast<uint16_t>(pair.doubt >> i % 2 * 16) != 0};
    };
    std::array<std::array<Element, depth>, rows> a{};
    std::array<std::array<Element, columns>, depth> b{};
    for (size_t lane = 0; lane < warp_size; lane++) {
        const size_t group = lane / 4;
        const size_t in_group = lane % 4;
        for (size_t i = 0; i < 8; i++) {
            const bool is_upper = i < 2 || (i >= 4 && i < 6);
            a[is_upper ? group : group + 8][in_group * 2 + i % 2 + (i < 4 ? 0 : 8)] = element(first_of_a, lane, i);
        }
        for (size_t i = 0; i < 4; i++) {
            b[in_group * 2 + i % 2 + (i < 2 ? 0 : 8)][group] = element(first_of_b, lane, i);
        }
    }
    for (size_t lane = 0; lane < warp_size; lane++) {
        std::array<Value, 4> d;
        for (size_t i = 0; i < d.size(); i++) {
            const size_t row = i < 2 ? lane / 4 : lane / 4 + 8;
            const size_t column = lane % 4 * 2 + i % 2;
            const Value c = registers.get(instruction.sources[first_of_c + i], lane);
            float single = 0;
            std::memcpy(&single, &c.bits, sizeof(single));
            Element sum{single, static_cast<uint32_t>(c.doubt) != 0};
            for (size_t k = 0; k < depth; k++) {
                sum.value += a[row][k].value * b[k][column].value;
                sum.is_doubted = sum.is_doubted || a[row][k].is_doubted || b[k][column].is_doubted;
            }
            single = static_cast<float>(sum.value);
            std::memcpy(&d[i].bits, &single, sizeof(single));
            d[i].doubt = sum.is_doubted ? UINT32_MAX : 0;
        }
        for (size_t i = 0; i < d.size(); i++) {
            registers.set(instruction.results[i], lane, d[i]);
        }
    }
}

}  // namespace spillway::test::ptx
