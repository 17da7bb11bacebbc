#ifndef SPILLWAY_LOWERING_EMIT_CUDA_LAUNCH_H
#define SPILLWAY_LOWERING_EMIT_CUDA_LAUNCH_H

/** \file
 * Host code that lets our runtime find a CUDA kernel in Halide's PTX, and launch it where Halide can't.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** The kernel, with a name for its outermost loop that no other kernel has. */
Stmt with_unique_name(const For *kernel);

/** runtime::CudaKernel::key, for a kernel with such a name. */
std::string key_of(const For *kernel);

/** A runtime::CudaKernel. */
Expr describe_cuda_kernel(const Expr &key);

/** Halide still compiles the kernel, and launches it when it can.
 *
 *     gpu_block (b) ...    ->    if (shared_bytes > 48 KB) spillway_lease_launch(key, grid, arguments)
 *                                else gpu_block (b) ...
 */
Stmt allow_large_shared(const For *kernel, const std::string &launch, const std::string &key, const Expr &shared_bytes);

}  // namespace spillway::lowering

#endif
