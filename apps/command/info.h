#ifndef SPILLWAY_APPS_INFO_H
#define SPILLWAY_APPS_INFO_H

#include "command/options.h"

namespace spillway::command {

/** Prints W's shape, nonzeros and row lengths, and the plan of each pass. */
void info(const Options &options);

}  // namespace spillway::command

#endif
