#ifndef SPILLWAY_EXPLAIN_TEXT_H
#define SPILLWAY_EXPLAIN_TEXT_H

/** \file
 * The words that a plan's three formats share.
 */

#include <string>

#include <spillway/explain.h>

#include "report/text.h"

namespace spillway::text {

const char *name_of(FuncPlan::Space space);
const char *name_of(FuncPlan::Owner owner);
std::string name_of(Halide::DeviceAPI api);

/** With commas, or in words if it is MemoryPlan::unknown. */
std::string figure(int64_t number);

/** One line on a launch's grid and memory. */
std::string summary_of(const LaunchPlan &launch);

}  // namespace spillway::text

#endif
