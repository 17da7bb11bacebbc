#ifndef SPILLWAY_APPS_PASSES_H
#define SPILLWAY_APPS_PASSES_H

#include "command/options.h"

namespace spillway::command {

/** Each runs one pass from files to a file. An error names the files at fault. */
// @{
void forward(const Options &options);
void grad_a(const Options &options);
void grad_w(const Options &options);
// @}

}  // namespace spillway::command

#endif
