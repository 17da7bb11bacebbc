#ifndef SPILLWAY_APPS_BENCH_FOOTPRINT_H
#define SPILLWAY_APPS_BENCH_FOOTPRINT_H

/** \file
 * What the layer costs a program that embeds it: its memory, and its time when the batch keeps changing.
 */

#include "bench/problem.h"

namespace spillway::bench {

/** Measures on the CPU, writes memory.txt and memory.json, and returns the tables. `command` is the spillway
 * command, which it runs on two layers that are almost empty. */
std::string report_footprint(const std::vector<NamedPattern> &patterns, const sparse::LayerOptions &options,
                             const std::string &command, const std::string &folder);

}  // namespace spillway::bench

#endif
