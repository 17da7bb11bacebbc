#ifndef SPILLWAY_TEST_CUDA_REGISTERS_H
#define SPILLWAY_TEST_CUDA_REGISTERS_H

#include "cuda/device/memory.h"

namespace spillway::test::ptx {

using Mask = uint32_t;  // a bit for each lane

template<typename Action>
void for_each_lane(Mask lanes, Action action) {
    for (; lanes != 0; lanes &= lanes - 1) {
        action(static_cast<size_t>(__builtin_ctz(lanes)));
    }
}

/** A warp's registers. An instruction with a doubtful source runs twice, the second time as if unwritten
 * memory held something else, and its doubt is where the results differ. */
class Registers {
public:
    /** Leaves them with old values, and no doubt. */
    void reset(size_t count);

    Value get(size_t reg, size_t lane) const {
        return {values[reg][lane], (doubted[reg] >> lane & 1) != 0 ? doubts[reg][lane] : 0};
    }

    void set(size_t reg, size_t lane, Value value) {
        values[reg][lane] = value.bits;
        doubted[reg] &= ~(Mask{1} << lane);
        if (value.doubt != 0) {
            doubted[reg] |= Mask{1} << lane;
            doubts[reg][lane] = value.doubt;
        }
    }

    void fill(size_t reg, uint64_t bits) {
        values[reg].fill(bits);
    }

    void compute(const Instruction &instruction, Mask lanes);

private:
    std::vector<Lanes> values, doubts;
    std::vector<Mask> doubted;  // the lanes of `doubts` that count
};

}  // namespace spillway::test::ptx

#endif
