#ifndef SPILLWAY_APPS_BENCH_LAYER_CASE_H
#define SPILLWAY_APPS_BENCH_LAYER_CASE_H

/** \file
 * The cases that check and time the sparse layer. Their rows go to the list "layer".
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
Case timing_of(const LayerCase &layer_case, const std::string &entrant = "Spillway");

/** Runs each step once in each layout, and throws if a result is wrong. Skips a layer that lacks the schedule. */
void check(const LayerCase &layer_case, sparse::Schedule schedule);

std::string name_of(sparse::Schedule schedule);

/** Throws if the layer can't open the device. It tries in another process, so this one can still start cases. */
void require_device(sparse::Device device, const comparing::ProcessOptions &options = {});

}  // namespace spillway::bench

#endif
