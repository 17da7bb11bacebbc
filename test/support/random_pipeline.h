#ifndef SPILLWAY_TEST_RANDOM_PIPELINE_H
#define SPILLWAY_TEST_RANDOM_PIPELINE_H

#include "support/halide_test.h"

namespace spillway::test {

struct RandomPipeline {
    Func output;  // scheduled, and not yet enabled
    Target target;
    Options options;
    Buffer<> expected;
    std::string description;
};

/** The same seed gives the same pipeline. With `stock`, Heap stands in for Spillway's memory types. */
RandomPipeline random_pipeline(unsigned seed, bool stock = false);

}  // namespace spillway::test

#endif
