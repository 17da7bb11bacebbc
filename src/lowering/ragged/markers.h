#ifndef SPILLWAY_LOWERING_RAGGED_MARKERS_H
#define SPILLWAY_LOWERING_RAGGED_MARKERS_H

/** \file
 * *Markers* are opaque calls that take a ragged Func's lengths and offsets through Halide's lowering to our pass, which
 * replaces them by their real values.
 *
 * Halide's bounds inference learns nothing from any of them. So every Func keeps the region that stock Halide gives
 * it, and no input has to be larger.
 *
 * One more precaution is needed for that. Halide hoists a repeated expression out from under the conditions that would
 * narrow its bounds, so nothing that we add may repeat a part of the definition, or be repeated itself around a part.
 * Hence the `id`s, and the copies of within_region.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

/** One dimension of a Func. */
struct RaggedAxis {
    std::string func, var;

    std::string name() const {
        return func + "." + var;
    }
};

/** The coordinates that Halide allocates along an axis, from `min` up to, and not including, `end`. These can be used
 * in any definition that touches the Func. */
struct Realized {
    /** `output` is the buffer of any of the pipeline's outputs. */
    Realized(const RaggedAxis &axis, const Parameter &output);

    Expr min, end;
    /** An extent for the storage, which the pass can make either the longest row, or the one that Halide infers. */
    Expr stored_extent;
};

/** A 64-bit `limit` as a 32-bit one. For a coordinate from `low` up to `high`, comparing with either is the same. */
Expr clamp_limit(const Expr &limit, const Expr &low, const Expr &high);

/** Equal to clamp_limit. Halide would evaluate a plain one before the conditions around it. */
Expr mark_limit(const Expr &limit, const Expr &low, const Expr &high);

/** The same for the end of a row that starts at `low`. The pass measures the longest such row. */
Expr mark_row_end(const RaggedAxis &axis, const Expr &limit, const Expr &low, const Expr &high);

/** Equal to `offset`, though bounds inference takes it for 0. Halide takes two with different `id`s for different
 * values. */
Expr mark_offset(const Expr &offset, int id);

/** Makes the load only if `start <= index < end`. The `id` is that of the load's offset. */
Expr load_if_within(const Expr &load, const Expr &index, const Expr &start, const Expr &end, const Expr &otherwise,
                    int id);

/** Whether the Func is computed at this coordinate. For use in a definition that reads it. */
Expr is_computed_at(const Expr &coordinate, const RaggedAxis &axis, const Parameter &output);

/** A copy of part of a definition, to put elsewhere in it. It promises that each coordinate is within the stage's
 * region, since Halide's bounds on a split or fused one can be looser than that. */
Expr within_region(const Expr &e, const std::string &stage, const Parameter &output);
bool is_region_promise(const Call *call);

/** Whether this call was made by mark_limit or mark_row_end. If so, its arguments are `limit`, `low` and `high`. */
bool is_limit_marker(const Call *call);

/** The name of the axis whose row this ends; empty for another limit. */
std::string marked_axis(const Call *limit_marker);

/** Variables of a stored extent, once name_unknowns has run. One of the two must be 0, and `inferred` at most 1. */
// @{
std::string longest_variable(const RaggedAxis &axis);
std::string inferred_variable(const RaggedAxis &axis);
// @}

/** Turns the unknowns in each stored extent into those two variables, and drops Halide's checks of such extents. It
 * also replaces the markers of mark_offset and load_if_within by what they stand for. */
Stmt name_unknowns(const Stmt &pipeline);

Expr without_limit_markers(const Expr &e);
Stmt without_limit_markers(const Stmt &s);

}  // namespace spillway::lowering

#endif
