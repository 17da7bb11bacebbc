#ifndef SPILLWAY_APPS_BUNDLE_REPORT_H
#define SPILLWAY_APPS_BUNDLE_REPORT_H

/** \file
 * The bundle's report, as files.
 */

#include <filesystem>

#include "bench/harness.h"

namespace spillway::bundle {

/** Returns its first part: what failed, what did not run, and the layer beside its peers. */
std::string write_report(const std::filesystem::path &output, const std::string &api, bench::Report &report);

}  // namespace spillway::bundle

#endif
