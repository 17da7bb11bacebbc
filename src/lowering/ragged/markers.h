#ifndef SPILLWAY_LOWERING_RAGGED_MARKERS_H
#define SPILLWAY_LOWERING_RAGGED_MARKERS_H

/** \file
 * Calls that take a ragged Func's lengths through Halide's lowering, which can't see into them, to our pass.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** One dimension of a Func. */
struct Axis {
    std::string func, var;

    std::string name() const {
        return func + "." + var;
    }
};

/** Equal to `length`. The pass measures its largest value. */
Expr mark_length(const Axis &axis, const Expr &length);

/** Equal to `limit`, and not measured. Halide would evaluate a plain one before the conditions around it. */
Expr mark_limit(const Expr &limit);

/** An extent for the axis's storage that the pass can make either the longest row, or the one that Halide infers. */
Expr marked_extent(const Axis &axis);

bool is_length_marker(const Call *call);

/** The name of the axis whose length this marks; empty for a limit. */
std::string marked_axis(const Call *length_marker);

/** Variables of marked_extent, once name_unknowns has run. One of the two must be 0, and `inferred` at most 1. */
// @{
std::string longest_variable(const Axis &axis);
std::string inferred_variable(const Axis &axis);
// @}

/** Makes them variables, within every expression that they decide, and drops Halide's checks of those extents. */
Stmt name_unknowns(const Stmt &pipeline);

Expr without_length_markers(const Expr &e);
Stmt without_length_markers(const Stmt &s);

}  // namespace spillway::lowering

#endif
