#ifndef SPILLWAY_LOWERING_RAGGED_MOTION_H
#define SPILLWAY_LOWERING_RAGGED_MOTION_H

/** \file
 * Works out which coordinates a Func's consumers run over, given the loops that the Func is computed in. rows.h needs
 * that to tell which variable picks a row, and to prove that it loads no length that stock Halide would not. It is read
 * from the schedule, by the rule that Halide infers regions by: a Func runs over whatever its callers ask of it.
 */

#include <tuple>

#include "lowering/ragged/reads.h"

namespace spillway::lowering {

/** Loops by their Func, stage and variable, which outlive a change to the schedule as a Site does not. */
using LoopNames = std::set<std::tuple<std::string, int, std::string>>;

LoopNames names_of(const Site &site);

struct Motion {
    /** The coordinate, in terms of the outermost consumers' variables. Over a whole run, it stays within the range
     * of this expression, unless it overshoots. */
    Expr identity;
    /** Whether it covers all of that range, because no condition on the way narrows it. */
    bool is_whole = true;
    /** The tail of a split can take it past the region that Halide computes producers over. */
    bool overshoots = false;

    // These two only steer what is worth doing.
    /** Whether it has just one value in each iteration of the loops. */
    bool is_fixed = true;
    /** Its range changes from one iteration to another. */
    bool moves = false;
};

class Motions {
public:
    /** Some Func slides along each of the loops in `sliding`, which Halide may start early. */
    Motions(const CallGraph &calls, const LoopNames &sliding, LoopNames enclosing)
        : graph(calls), slid(sliding), loops(std::move(enclosing)) {}

    /** The Motion of an expression, at one of the reader's reads. */
    Motion of(const Reader &reader, const Read &read, const Expr &e);

private:
    Motion of_variable(const Reader &reader, const std::string &variable);
    Motion of_dimension(const Function &func, size_t dimension);

    const CallGraph &graph;
    const LoopNames &slid;
    const LoopNames loops;
    std::map<std::pair<std::string, size_t>, Motion> known;
};

}  // namespace spillway::lowering

#endif
