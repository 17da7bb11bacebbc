#ifndef SPILLWAY_EXPLAIN_TEXT_H
#define SPILLWAY_EXPLAIN_TEXT_H

/** \file
 * The words that a plan's three formats share, and how each keeps a Func's name as text.
 */

#include <string>

#include <spillway/explain.h>

namespace spillway::text {

const char *name_of(FuncPlan::Space space);
const char *name_of(FuncPlan::Owner owner);
const char *name_of(Halide::DeviceAPI api);

/** "1,234,567". */
std::string with_commas(int64_t number);

/** One line on a launch's grid and memory. */
std::string summary_of(const LaunchPlan &launch);

/** Valid UTF-8 with no control character: anything else becomes U+FFFD. */
std::string printable(const std::string &name);

std::string json_string(const std::string &name);
std::string xml_text(const std::string &name);

}  // namespace spillway::text

#endif
