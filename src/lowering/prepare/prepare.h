#ifndef SPILLWAY_LOWERING_PREPARE_PREPARE_H
#define SPILLWAY_LOWERING_PREPARE_PREPARE_H

/** \file
 * The step that runs before Halide's lowering, and rewrites a copy of the schedule.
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

// Halide's serializer refuses a MemoryType that it doesn't know, but keeps trace tags. So Global
// travels as a tag, beside a stock type that a kernel refuses too, should nobody enable the pipeline.

/** Each does nothing to other Funcs. */
// @{
void hide_global(Function &func);
void restore_global(Function &func);
// @}

}  // namespace spillway::lowering

#endif
