#ifndef SPILLWAY_APPS_BENCH_LAYER_REPORT_H
#define SPILLWAY_APPS_BENCH_LAYER_REPORT_H

/** \file
 * The rows of the layer's cases, as tables, JSON and plots.
 */

#include "bench/harness.h"
#include "bench/race.h"

namespace spillway::bench {

using LayerRows = std::vector<Json>;

/** Joins the times that separate cases found for one step of one layer, and drops those that the layer has none for.
 * The planner's choice is then the first of each row's times. */
LayerRows joined(const LayerRows &rows);

/** The rest take joined rows. This is the layer's speed over that of the fastest contender in these roles, or NaN. */
double speed_over(const Json &row, const std::vector<Role> &roles);

double sparsity_of(const Json &row);

std::string table_of(const LayerRows &rows);

/** Geometric means over the patterns, for each shape and step. */
std::string summary_of(const LayerRows &rows);

/** Writes sparse.txt, sparse.json and sparse.svg. The plots have the rows with the first one's block, type and layout:
 * against sparsity at the first one's batch, and against the batch if it varies. */
void write_layer_report(const std::string &folder, const LayerRows &rows);

}  // namespace spillway::bench

#endif
