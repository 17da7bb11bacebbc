#ifndef SPILLWAY_APPS_BENCH_LAYER_CASE_H
#define SPILLWAY_APPS_BENCH_LAYER_CASE_H

/** \file
 * The cases that check and time the sparse layer, whose rows go to the list "layer", and the report of those rows.
 */

#include "bench/harness.h"
#include "bench/race.h"

namespace spillway::bench {

/** The three passes, in their order, and then calls that run several. Training is forward, backward and an update of W.
 * Changing is that after a tenth of the pattern has moved. Frozen is a FrozenLayer's forward pass. */
enum class Step { Forward, GradA, GradW, Backward, Training, Changing, Frozen };

const char *name_of(Step step);

struct LayerCase {
    NamedPattern named;
    sparse::LayerOptions options = {};
    int batch = 256;
    std::vector<Layout> layouts = {Layout::BatchMajor};
    /** A peer's time for several passes is the sum of its times for each, so those come first. */
    std::vector<Step> steps = {Step::Forward, Step::GradA, Step::GradW};
    /** 0 for one on each core. */
    int threads = 0;
    /** Who runs: the planner's choice, each schedule that can be forced, and the peers of these modules. */
    bool has_planned = true;
    bool has_forced = false;
    std::vector<std::string> peers = {};
    /** Each peer gets its time in the better layout, and a sparse one also that in the layer's. */
    bool peers_choose_layout = false;
    /** Keeps its rows out of the means of the other patterns'. */
    std::string group = {};
};

/** `entrant` starts its name. */
Case timing_of(const LayerCase &each, const std::string &entrant = "Spillway");

/** Runs each step once in each layout, and throws if a result is wrong. Skips a layer that lacks the schedule. */
void check(const LayerCase &each, sparse::Schedule schedule);

std::string name_of(sparse::Schedule schedule);

/** Throws if the layer can't open the device. It tries in another process, so this one can still start cases. */
void require_device(sparse::Device device, const comparing::ProcessOptions &options = {});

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

inline RunOptions saving_layers_to(const std::string &folder) {
    return {0, "", [folder](Report &report) { write_layer_report(folder, joined(report.lists["layer"])); }};
}

}  // namespace spillway::bench

#endif
