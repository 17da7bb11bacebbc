#ifndef SPILLWAY_APPS_BUNDLE_FINDINGS_H
#define SPILLWAY_APPS_BUNDLE_FINDINGS_H

#include <spillway/comparison.h>

#include "bundle/layer_times.h"

namespace spillway::bundle {

/** All that a run has found so far, and its report. */
struct Findings {
    struct Check {
        std::string name;
        std::string problem;
    };

    Findings(std::string chosen_api, std::vector<bench::NamedPattern> patterns)
        : api(std::move(chosen_api)), layer(std::move(patterns)) {}

    int failures() const;
    /** The report's first part: what failed, what did not run, and the layer beside its peers. */
    std::string summary() const;
    void write(const std::filesystem::path &output) const;

    std::string api;
    std::vector<std::string> peers;
    /** With the layer's timed cases that failed. */
    std::vector<Check> checks;
    int sanitized_checks = 0;
    LayerTimes layer;
    Comparison tiers, schedules;
    /** Of those two, the rows that should have run. */
    std::vector<Check> failed_rows;
    /** For each stage, the cases that there was no time for. */
    std::map<std::string, std::vector<std::string>> not_run;
};

}  // namespace spillway::bundle

#endif
