#ifndef SPILLWAY_TEST_EXACT_INPUTS_H
#define SPILLWAY_TEST_EXACT_INPUTS_H

#include "support/halide_test.h"

namespace spillway::test {

/** An input of int32 that has a value at any coordinates. `y` is 0 if it has one dimension. */
struct Input {
    ImageParam param;
    std::function<int(int x, int y)> value_at;
};

/** Sets each input to just the region that stock Halide asks for, with the schedule that `output` has now. */
void set_exact_inputs(const Func &output, const std::vector<int> &sizes, const std::vector<Input> &inputs,
                      const Target &host);

}  // namespace spillway::test

#endif
