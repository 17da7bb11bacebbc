#ifndef SPILLWAY_TEST_CUDA_MMA_H
#define SPILLWAY_TEST_CUDA_MMA_H

#include "cuda/device/registers.h"

namespace spillway::test::ptx {

/** D = A B + C, of 16 x 16, 16 x 8 and 16 x 8, whose elements a warp's lanes hold between them. Throws Fault unless
 * every lane takes part. A tensor core's rounding is unspecified, and here each sum is rounded once. */
void multiply_matrices(const Instruction &instruction, Registers &registers, Mask lanes);

}  // namespace spillway::test::ptx

#endif
