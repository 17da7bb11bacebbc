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
    /** The number of GPU kernels launched in one run. */
    int64_t launches = 0;
    /** The number of allocations that Halide's runtime makes in one run, on the host or the device. A pool is allocated
     * only once, so it doesn't count. */
    int64_t allocations = 0;
    /** The time that Halide and Spillway take to compile it, without the time of the GPU's driver. */
    double compile_seconds = 0;
};

/** A table of measurements, which may hold the rows of several pipelines. */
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
