#ifndef SPILLWAY_PTX_H
#define SPILLWAY_PTX_H

/** \file
 * PTX instructions that Halide lacks. Link Spillway::Schedule.
 */

#include <string>
#include <vector>

#include <Halide.h>

namespace spillway {

/** One instruction, such as "fma.rn.bf16x2", on the bits of its operands. Each has 32 bits, and the result is a
 * UInt(32). It can be used only in a CUDA kernel of an enabled pipeline. An instruction that Spillway does not know is
 * an error, which lists those that it does. */
Halide::Expr ptx(const std::string &instruction, const std::vector<Halide::Expr> &operands);

/** The same for an instruction with four results, each a Float(32): the "mma" of tensor cores. Every thread of a warp
 * must reach it together. As a Func's definition or update it is one instruction, and elsewhere, one for each result.
 */
Halide::Tuple ptx_tuple(const std::string &instruction, const std::vector<Halide::Expr> &operands);

}  // namespace spillway

#endif
