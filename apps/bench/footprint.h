#ifndef SPILLWAY_APPS_BENCH_FOOTPRINT_H
#define SPILLWAY_APPS_BENCH_FOOTPRINT_H

/** \file
 * What the layer costs a program that embeds it: its memory, and its time when the batch keeps changing.
 */

#include "bench/harness.h"
#include "bench/problem.h"

namespace spillway::bench {

/** On the CPU. Two of them run this program, which must be the spillway command, on almost empty layers in `folder`. */
std::vector<Case> footprint_cases(const std::vector<NamedPattern> &patterns, const sparse::LayerOptions &options,
                                  const std::string &folder);

/** Writes memory.txt and memory.json, and returns the tables. */
std::string write_footprint_report(const std::string &folder, Report &report);

}  // namespace spillway::bench

#endif
