#ifndef SPILLWAY_TEST_CUDA_DECODER_H
#define SPILLWAY_TEST_CUDA_DECODER_H

/** \file
 * What an instruction's name means.
 */

#include <optional>

#include "cuda/device/ptx.h"

namespace spillway::test::ptx {

/** A name like mul.wide.s32. Decoding takes the modifiers that it knows, so any that is left is unknown. */
struct Mnemonic {
    explicit Mnemonic(const std::string &name);

    bool take(const std::string &modifier);
    /** The position among `choices` of the one that is there. */
    std::optional<size_t> take_one_of(const std::vector<std::string> &choices);

    std::string opcode;
    std::vector<std::string> modifiers;
    std::vector<Type> types;
};

/** Fills in all but the operands, which the instruction already has. */
void decode(Mnemonic name, Instruction &instruction);

/** Each is empty if the operation is unknown. */
// @{
Formula integer_formula(Mnemonic &name);
Formula float_formula(Mnemonic &name);
Formula conversion_formula(Mnemonic &name);
// @}

template<typename Scalar>
Formula each_lane(Scalar scalar) {
    return [scalar](const Sources &sources, Lanes &result) {
        const auto &[a, b, c, d] = sources;
        for (size_t lane = 0; lane < warp_size; lane++) {
            if constexpr (std::is_invocable_v<Scalar, uint64_t>) {
                result[lane] = static_cast<uint64_t>(scalar((*a)[lane]));
            } else if constexpr (std::is_invocable_v<Scalar, uint64_t, uint64_t>) {
                result[lane] = static_cast<uint64_t>(scalar((*a)[lane], (*b)[lane]));
            } else if constexpr (std::is_invocable_v<Scalar, uint64_t, uint64_t, uint64_t>) {
                result[lane] = static_cast<uint64_t>(scalar((*a)[lane], (*b)[lane], (*c)[lane]));
            } else {
                result[lane] = static_cast<uint64_t>(scalar((*a)[lane], (*b)[lane], (*c)[lane], (*d)[lane]));
            }
        }
    };
}

}  // namespace spillway::test::ptx

#endif
