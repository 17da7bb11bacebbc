#ifndef SPILLWAY_LOWERING_PREPARE_FOOTPRINT_H
#define SPILLWAY_LOWERING_PREPARE_FOOTPRINT_H

/** \file
 * Decides from the schedule alone whether one realization of a Func has a constant size. Halide fails only on carriers
 * whose size varies (trial.h), so this spares most pipelines the time of a trial lowering. When in doubt it answers
 * that the size may vary.
 */

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** A range of constant extent around `place`, which is undefined if its extent may vary. Halide does not always find
 * the bound of one that does. */
struct Spread {
    Expr place;
    bool is_point = false;
};

/** A cache of Spreads, by compute level, Func and dimension. The Funcs of a chain share their consumers' entries. */
using KnownSpreads = std::map<std::tuple<std::string, std::string, size_t>, Spread>;

/** Whether one of a stage's loops has a constant minimum and extent. */
bool has_constant_bounds(const StageSchedule &schedule, std::string loop);

/** Whether Halide will make the Func's size a constant. False where that can't be told. */
bool has_fixed_size(LoopNest &nest, const Function &func, KnownSpreads &known);

/** Whether Halide may find that a condition fails for a whole range of some Var. It can't where the Var only picks a
 * load, or gives a remainder. */
bool may_fail_over_a_range(const Expr &condition);

}  // namespace spillway::lowering

#endif
