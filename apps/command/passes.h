#ifndef SPILLWAY_APPS_PASSES_H
#define SPILLWAY_APPS_PASSES_H

#include <initializer_list>

#include "command/options.h"

namespace spillway::command {

/** Each runs one pass from files to a file. An error names the files at fault. */
// @{
void forward(const Options &options);
void grad_a(const Options &options);
void grad_w(const Options &options);
// @}

/** Forbids a dense plan if W or an operand would hold Inf or NaN, so that no result depends on the planner. */
sparse::Layer make_layer(sparse::Matrix weights, sparse::LayerOptions options,
                         std::initializer_list<const sparse::Dense *> operands = {});

}  // namespace spillway::command

#endif
