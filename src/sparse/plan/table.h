#ifndef SPILLWAY_SPARSE_PLAN_TABLE_H
#define SPILLWAY_SPARSE_PLAN_TABLE_H

/** \file
 * The parts of the table of kernels. Of two kernels that cost the same, the earlier is chosen.
 * docs/internals/adding-a-kernel.md says how to add one.
 */

#include "sparse/plan/kernel.h"

#ifdef SPILLWAY_WITH_STAGES
#define SPILLWAY_STAGES(name) stages::name
#else
#define SPILLWAY_STAGES(name) nullptr
#endif

namespace spillway::sparse {

std::vector<KernelRecord> cpu_kernels();
std::vector<KernelRecord> gpu_kernels();
std::vector<KernelRecord> packet_kernels();

/** The part of a block that a kernel keeps in registers. */
constexpr Block tile_of(Block block, int most_rows = 4) {
    return {largest_divisor(block.rows, most_rows), largest_divisor(block.columns, 16)};
}

}  // namespace spillway::sparse

#endif
