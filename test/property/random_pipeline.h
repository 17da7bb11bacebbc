#ifndef SPILLWAY_TEST_RANDOM_PIPELINE_H
#define SPILLWAY_TEST_RANDOM_PIPELINE_H

#include "support/halide_test.h"

namespace spillway::test {

struct RandomPipeline {
    Func output;  // scheduled, and not yet enabled
    Target target;
    Options options;
    Buffer<> expected;
    /** What was drawn, of the things that a run must cover. */
    std::set<std::string> features;
    /** The schedule as C++, under the algorithm as comments. */
    std::string code;
};

/** The same seed gives the same pipeline. With `stock`, Heap stands in for Spillway's memory types. */
RandomPipeline random_pipeline(unsigned seed, bool stock = false);

/** Likewise, with Funcs that are read up to a loaded length, and inputs that are just as large as stock Halide needs.
 */
// @{
RandomPipeline random_ragged_tasks(unsigned seed, bool stock = false);
RandomPipeline random_ragged_kernel(unsigned seed, bool stock = false);
// @}

/** Likewise, with sliding windows on the CPU. */
RandomPipeline random_window(unsigned seed, bool stock = false);

}  // namespace spillway::test

#endif
