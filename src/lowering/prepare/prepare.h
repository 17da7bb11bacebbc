#ifndef SPILLWAY_LOWERING_PREPARE_PREPARE_H
#define SPILLWAY_LOWERING_PREPARE_PREPARE_H

#include <optional>

#include "lowering/prepare/carrier.h"

namespace spillway::lowering {

/** Copies of the outputs and of all that they call. Parameters stay shared. */
std::vector<Function> copy_funcs(const std::vector<Func> &outputs);

/** Decides whose storage we place, and rewrites their schedules so that Halide lowers them to a form
 * that our pass can expand. Only a generator knows its `target`. */
Marks prepare(const std::vector<Function> &outputs, const Options &options, const std::optional<Target> &target);

/** Rewrites the schedules for stock Halide instead: Global becomes Heap in kernels, and Auto elsewhere. */
void prepare_for_stock_halide(const std::vector<Function> &outputs);

}  // namespace spillway::lowering

#endif
