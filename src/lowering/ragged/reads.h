#ifndef SPILLWAY_LOWERING_RAGGED_READS_H
#define SPILLWAY_LOWERING_RAGGED_READS_H

/** \file
 * Where a definition reads a Func, and under what conditions.
 */

#include <functional>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** Its expressions have no lets. */
struct Read {
    std::vector<Expr> args;
    /** Unless these hold, nothing is loaded. */
    std::vector<Expr> guards;
    /** Unless these hold, the value is not used. */
    std::vector<Expr> choices;
    bool is_in_value;
};

/** Gives each call to `func` the arguments that `rewrite` returns, which must be quick: a call that is reached
 * in several ways is visited for each. Returns false, and changes nothing, if there are too many. */
bool rewrite_reads(Definition &definition, const std::string &func,
                   const std::function<std::vector<Expr>(const Read &)> &rewrite);

/** The conditions that all hold when this one does. */
std::vector<Expr> terms_of(const Expr &condition);

/** Whether this reads a Func or a buffer. */
bool is_load(const Call *call);

/** Whether this is one of the pipeline's own Vars or RVars, and not a parameter. */
bool is_coordinate(const Variable *variable);

/** Those of them that `e` uses, other than to say where to load from. */
std::set<std::string> coordinates_outside_loads(const Expr &e);

/** Without the promises that rewriting a Func adds for bounds inference. */
Expr without_promises(const Expr &e);

/** Whether it is small enough to analyse once its shared parts are written out. */
bool is_modest(const Expr &e);

}  // namespace spillway::lowering

#endif
