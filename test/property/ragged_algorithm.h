#ifndef SPILLWAY_TEST_RAGGED_ALGORITHM_H
#define SPILLWAY_TEST_RAGGED_ALGORITHM_H

#include "property/dice.h"
#include "property/exact_inputs.h"

namespace spillway::test {

/** A chain of Funcs that are read up to a loaded length, in ways that do and don't let them be shortened. Every
 * target agrees on its values exactly. */
struct RaggedAlgorithm {
    static constexpr int columns = 3;
    int rows = 0;
    /** Each reads the one before. Some have no y. */
    std::vector<Func> producers;
    /** Reductions over the last producer, and the output that reads them. */
    std::vector<Func> totals;
    Func output{"out"};
    /** Lengths that a Func computes; it may be unused. */
    Func counted{"counted"};
    std::vector<Input> inputs;

    /** Their updates only add, so they can be done in any order. */
    bool totals_are_sums = false;
    /** A promise or a require is true of the producers' values, but not of what a tail would read beside them. */
    bool checks_values = false;
    /** A `where` reads a producer that has rows, so a tail would branch on rows that were never computed. */
    bool branches_on_rows = false;
    /** Halide evaluates it in a vector's idle lanes too. */
    bool has_require = false;
    bool needs_strict_float = false;
    std::set<std::string> features;
    /** The definitions, as comments. */
    std::string description;
};

RaggedAlgorithm random_ragged_algorithm(Dice &dice, bool on_cpu);

}  // namespace spillway::test

#endif
