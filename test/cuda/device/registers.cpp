#include "cuda/device/registers.h"

namespace spillway::test::ptx {

void Registers::reset(size_t count) {
    values.resize(std::max(values.size(), count));
    doubts.resize(values.size());
    doubted.assign(count, 0);
}

void Registers::compute(const Instruction &instruction, Mask lanes) {
    Sources sources;
    sources.fill(&values[Carry]);  // formulas ignore those that the instruction lacks
    Mask in_doubt = 0;
    for (size_t i = 0; i < instruction.sources.size(); i++) {
        sources[i] = &values[instruction.sources[i]];
        in_doubt |= doubted[instruction.sources[i]] & lanes;
    }
    const size_t count = instruction.results.size();
    if (count == 1 && in_doubt == 0 && lanes == ~Mask{0}) {
        instruction.formulas[0](sources, values[instruction.results[0]]);
        doubted[instruction.results[0]] = 0;
        return;
    }

    std::array<Lanes, 4> results;
    std::array<Lanes, 4> other_results;
    for (size_t i = 0; i < count; i++) {
        instruction.formulas[i](sources, results.at(i));
    }
    if (in_doubt != 0) {
        std::array<Lanes, 4> other_values;
        for (size_t i = 0; i < instruction.sources.size(); i++) {
            for (size_t lane = 0; lane < warp_size; lane++) {
                const Value value = get(instruction.sources[i], lane);
                other_values[i][lane] = value.bits ^ value.doubt;
            }
            sources[i] = &other_values[i];
        }
        for (size_t i = 0; i < count; i++) {
            instruction.formulas[i](sources, other_results[i]);
        }
    }
    for (size_t i = 0; i < count; i++) {
        for_each_lane(lanes, [&](size_t lane) {
            const uint64_t bits = results[i][lane];
            set(instruction.results[i], lane, {bits, in_doubt != 0 ? bits ^ other_results[i][lane] : 0});
        });
    }
}

}  // namespace spillway::test::ptx
