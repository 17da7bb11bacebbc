#ifndef SPILLWAY_APPS_BUNDLE_PATTERNS_H
#define SPILLWAY_APPS_BUNDLE_PATTERNS_H

/** \file
 * The patterns that the layer is timed on, with the most entries first.
 */

#include <filesystem>

#include "bench/problem.h"

namespace spillway::bundle {

/** Each file that has a matrix's extension. Throws if there is none, or one is unreadable or has no entries. */
std::vector<bench::NamedPattern> patterns_in(const std::filesystem::path &folder);

/** Copies the files that patterns_in reads, once it has accepted them. */
void copy_patterns(const std::filesystem::path &folder, const std::filesystem::path &to);

std::vector<bench::NamedPattern> default_patterns(bool is_rehearsal);

}  // namespace spillway::bundle

#endif
