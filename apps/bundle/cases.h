#ifndef SPILLWAY_APPS_BUNDLE_CASES_H
#define SPILLWAY_APPS_BUNDLE_CASES_H

/** \file
 * What the bundle measures, and its report.
 */

#include <filesystem>

#include "bench/layer_case.h"
#include "bundle/aot_pipeline.h"

namespace spillway::bundle {

struct Settings {
    std::filesystem::path bundle;
    std::string api = "cuda";
    std::vector<bench::NamedPattern> patterns;
    /** Programs. If one is empty, its stage has no cases. */
    std::string sanitizer, python;
    bool small_checks = false;
    /** cuSPARSE and cuBLAS run beside CUDA, and if asked, beside OpenCL. */
    bool has_peers = false;
};

/** With the most telling first. */
inline const std::vector<std::string> stage_names = {"layer",     "checks",      "language-model", "forced",
                                                     "dense",     "tiers",       "shapes",         "pipelines",
                                                     "sanitizer", "more-shapes", "more-pipelines"};

/** The cases of every stage, in order. */
std::vector<bench::Case> all_cases(const Settings &settings);

/** The checks that are quick enough for a sanitizer. The first only opens the device. */
std::vector<bench::Case> small_checks(const Settings &settings);

/** A case for each AOT pipeline that has this purpose. */
std::vector<bench::Case> pipeline_cases(const Settings &settings, Purpose purpose);

/** Writes the report's files, and returns its first part: what failed, what did not run, and the layer beside its
 * peers. */
std::string write_report(const std::filesystem::path &output, const std::string &api, bench::Report &report);

}  // namespace spillway::bundle

#endif
