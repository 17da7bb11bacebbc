#ifndef SPILLWAY_COMPARISON_H
#define SPILLWAY_COMPARISON_H

/** \file
 * What spillway::compare finds.
 */

#include <cstdint>
#include <string>
#include <vector>

namespace spillway {

struct Measurement {
    std::string pipeline;
    std::string variant;
    /** Why it did not run, or how its result was wrong. If this is not empty, the figures are 0. */
    std::string problem;
    /** The best of several runs, until the device is idle, with the inputs already on it. */
    double seconds = 0;
    /** The most that a run holds beside its inputs and outputs. Stacks and shared memory don't count. */
    int64_t scratch_bytes = 0;
    /** Of GPU kernels, in one run. */
    int64_t launches = 0;
    /** By Halide's runtime, on the host or the device, in one run. A pool is allocated once, so it doesn't count. */
    int64_t allocations = 0;
    /** Halide's and Spillway's, and not the driver's. */
    double compile_seconds = 0;
};

/** The rows of several pipelines can be put in one. */
struct Comparison {
    std::vector<Measurement> rows;

    std::string table() const;
    std::string json() const;
    /** For each pipeline, a plot of time against memory. */
    std::string svg() const;
    /** Writes `prefix`.txt, `prefix`.json and `prefix`.svg, or throws std::runtime_error. */
    void write(const std::string &prefix) const;
};

}  // namespace spillway

#endif
