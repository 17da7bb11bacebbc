#ifndef SPILLWAY_TEST_RANDOM_ALGORITHM_H
#define SPILLWAY_TEST_RANDOM_ALGORITHM_H

#include <optional>

#include "property/dice.h"
#include "support/halide_test.h"

namespace spillway::test {

/** One definition of a Func: the pure one, or an update. */
struct Step {
    /** Whether it reads the Funcs before this one. A later step often doesn't. */
    bool reads = false;
    /** A sum over this, which can be made atomic if the Func is uint32. */
    std::optional<RVar> reduces;
};

struct RandomFunc {
    Func func;
    std::vector<Step> steps;
    int consumers = 0;
};

/** A chain of stencils. All arithmetic is in uint32, so that every target agrees exactly. */
struct RandomAlgorithm {
    std::vector<RandomFunc> funcs;  // the output last
    std::vector<int> sizes;
    /** The output reads nothing where this holds, if it is defined. */
    Expr bypass;
    /** Some condition that varies only between calls. */
    Expr flag;
    /** The first Func's consumer reaches so far that a tile of it overflows a block. */
    bool reaches_far = false;
    /** The output reads only the same point of the Func before it, so that each thread can keep its own. */
    bool ends_pointwise = false;
    std::set<std::string> features;
    /** The definitions, as comments. */
    std::string description;
};

RandomAlgorithm random_algorithm(Dice &dice);

}  // namespace spillway::test

#endif
