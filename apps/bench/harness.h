#ifndef SPILLWAY_APPS_BENCH_HARNESS_H
#define SPILLWAY_APPS_BENCH_HARNESS_H

/** \file
 * The one way that a benchmark runs. It is a list of cases, each of which has a process of its own, so that a crash,
 * a hang or a GPU's lasting error costs only that case. One report collects their results.
 */

#include <map>

#include "compare/process.h"

namespace spillway::bench {

using comparing::Send;
using text::Json;

struct Case {
    std::string name;
    /** The list of the report that gets what `work` sends. A case of "checks" gets a row there however it ends. */
    std::string list;
    std::function<void(const Send &)> work;
    /** The part of the benchmark that it belongs to. */
    std::string stage = {};
    /** An earlier case. If that failed, this one is skipped. */
    std::string needs = {};
    /** If it fails, its list gets this with a "problem". If this is null, "checks" gets a row instead. */
    Json row_on_failure = nullptr;
    /** Its failure is no fault of Spillway's. */
    bool may_fail = false;
    /** Having no time for it is a failure. */
    bool is_required = false;
    /** How many times the usual limit of a case it may take. */
    int patience = 1;
};

struct Report {
    std::map<std::string, std::vector<Json>> lists;
    /** The problem of each case that should not have failed. */
    std::map<std::string, std::string> failures;
    /** For each stage, the cases that there was no time for. */
    std::map<std::string, std::vector<std::string>> not_run;

    /** Throws if a case has failed. */
    void require_success() const;
};

struct RunOptions {
    /** 0 for no limit. With one, a case may take a tenth of it or 30 seconds, and a signal ends the run early. */
    int seconds = 0;
    /** For each case's output, if it is not to be shown. */
    std::string log_folder = {};
    /** Called after each case, so that little is lost if the run is killed. */
    std::function<void(Report &)> save = {};
};

/** In order, with a line on stderr for each. The caller must not have opened a GPU. */
Report run_cases(const std::vector<Case> &cases, const RunOptions &options = {});

/** The signal that has ended a run with a limit, or 0. */
int interruption();

/** Makes a report's folder, so that a bad one is refused before the work. */
void prepare_folder(const std::string &folder);

double geometric_mean(const std::vector<double> &values);

}  // namespace spillway::bench

#endif
