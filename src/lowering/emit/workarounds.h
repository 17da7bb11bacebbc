#ifndef SPILLWAY_LOWERING_EMIT_WORKAROUNDS_H
#define SPILLWAY_LOWERING_EMIT_WORKAROUNDS_H

/** \file
 * Rewrites that avoid faults in Halide's GPU back ends and runtimes, and in the compilers after them. None changes a
 * value. docs/pass.md lists the faults, and each rewrite says in its .cpp file what triggers its own.
 */

#include "lowering/capture/kernel.h"
#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Rewrites the vector operations that Halide's GPU back ends fail on. Predicated loads and stores are
 * split into lanes: on OpenCL Halide does that only after it has turned the predicates into masks, which
 * it can't take apart, and on CUDA it aborts on those of 64-bit values. */
Stmt mend_vectors(const Stmt &body, DeviceAPI api);

/** Rewrites what Halide 21 and its LLVM compile to wrong PTX: wide accesses to a thread's arrays,
 * barriers beside idle lanes, and comparisons of bytes. `launch` is a finished kernel, since this hides things from any
 * later analysis. */
Stmt avoid_ptx_faults(const Stmt &launch, DeviceAPI api);

/** Rewrites the body of an OpenCL kernel around the barriers and loops that PoCL, an OpenCL for CPUs, compiles
 * wrongly. */
Stmt avoid_pocl_faults(const Stmt &body);

/** Keeps empty buffers off the device. Halide's GPU runtimes abort on a buffer or a grid with no elements, where the
 * CPU does nothing. */
Stmt skip_empty_buffers(const Stmt &pipeline);

/** Runs `launch` if the kernel has any threads, with a null stand-in for each buffer that
 * skip_empty_buffers left on the host. */
Stmt unless_grid_is_empty(const Kernel &kernel, const Stmt &launch);

}  // namespace spillway::lowering

#endif
