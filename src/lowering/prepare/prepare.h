#ifndef SPILLWAY_LOWERING_PREPARE_PREPARE_H
#define SPILLWAY_LOWERING_PREPARE_PREPARE_H

/** \file
 * The `prepare` step, which `enable` runs before Halide's lowering. Halide runs custom passes last, when it has already
 * merged a kernel's Heap and shared allocations and replaced their sizes by bounds. So this step decides early which
 * Funcs Spillway will place, and rewrites a copy of their schedules so that their allocations reach our pass intact
 * (carrier.h).
 */

#include "lowering/ir/ir.h"
#include "lowering/prepare/carrier.h"
#include <optional>

namespace spillway::lowering {

/** Copies of the outputs and of all that they call. Parameters stay shared. */
std::vector<Function> copy_funcs(const std::vector<Func> &outputs);

/** Decides whose storage we place, and rewrites their schedules so that Halide lowers them to a form
 * that our pass can expand. Only a generator knows its `target`. */
Marks prepare(const std::vector<Function> &outputs, const Options &options, const std::optional<Target> &target);

/** Rewrites the schedules for stock Halide instead: Global becomes Heap in kernels, and Auto elsewhere. */
void prepare_for_stock_halide(const std::vector<Function> &outputs);

/** `hide_global` replaces a Func's Global memory type by a trace tag, and `restore_global` undoes that. Halide's
 * serializer refuses a MemoryType that it doesn't know, but keeps tags. The stock type that stands in is one that a
 * kernel refuses too, in case nobody enables the pipeline. Neither changes a Func that is not Global. */
// @{
void hide_global(Function &func);
void restore_global(Function &func);
// @}

}  // namespace spillway::lowering

#endif
