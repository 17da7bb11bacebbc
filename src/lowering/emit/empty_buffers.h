#ifndef SPILLWAY_LOWERING_EMIT_EMPTY_BUFFERS_H
#define SPILLWAY_LOWERING_EMIT_EMPTY_BUFFERS_H

/** \file
 * Halide's GPU runtimes abort on a buffer or a grid with no elements, where the CPU does nothing.
 */

#include "lowering/capture/kernel.h"

namespace spillway::lowering {

/** Keeps empty buffers off the device. */
Stmt skip_empty_buffers(const Stmt &pipeline);

/** Runs `launch` if the kernel has any threads, with a null stand-in for each buffer that
 * skip_empty_buffers left on the host. */
Stmt unless_grid_is_empty(const Kernel &kernel, const Stmt &launch);

}  // namespace spillway::lowering

#endif
