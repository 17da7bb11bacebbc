#ifndef SPILLWAY_LOWERING_RAGGED_MOTION_H
#define SPILLWAY_LOWERING_RAGGED_MOTION_H

/** \file
 * How the coordinates of a Func's consumers follow the loops that it is computed in. It is read from the
 * schedule, and steers what is worth doing. No value depends on it.
 */

#include <tuple>

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** Loops by their Func, stage and variable, which outlive a change to the schedule as a Site does not. */
using LoopNames = std::set<std::tuple<std::string, int, std::string>>;

LoopNames names_of(const std::set<Site> &sites);

struct Motion {
    /** Equal for two coordinates that take the same values. */
    Expr identity;
    /** It has one value for each iteration of the loops. */
    bool is_fixed = true;
    /** Its range changes from one iteration to another. */
    bool moves = false;
};

class Motions {
public:
    /** `stored` are the Funcs that can call others once those that are inlined have been. */
    Motions(const std::vector<Function> &stored, const LoopNames &enclosing) : funcs(stored), loops(enclosing) {}

    /** Of an expression in one of the consumer's definitions. */
    Motion of(const Function &consumer, const StageDefinition &stage, const Expr &e);

private:
    Motion of_variable(const Function &consumer, const StageDefinition &stage, const std::string &variable);
    Motion of_dimension(const Function &func, size_t dimension);

    const std::vector<Function> &funcs;
    const LoopNames &loops;
    std::map<std::pair<std::string, size_t>, Motion> known;
};

}  // namespace spillway::lowering

#endif
