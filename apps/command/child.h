#ifndef SPILLWAY_APPS_COMMAND_CHILD_H
#define SPILLWAY_APPS_COMMAND_CHILD_H

#include <functional>

#include "report/json.h"

namespace spillway::command {

/** Returns what `work` does, from a forked process, whose crash or exception becomes a std::runtime_error here. The
 * caller must not have started a thread or a GPU's driver, since neither survives a fork. */
text::Json in_child(const std::function<text::Json()> &work);

}  // namespace spillway::command

#endif
