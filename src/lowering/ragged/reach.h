#ifndef SPILLWAY_LOWERING_RAGGED_REACH_H
#define SPILLWAY_LOWERING_RAGGED_REACH_H

/** \file
 * A Reach is one read of a Func that may be ragged, with the conditions that hold where it is made. It is restated in
 * the Func's own coordinates, so that the reads of different consumers can be compared and their spans joined.
 */

#include "lowering/ragged/reads.h"
#include "lowering/ragged/span.h"

namespace spillway::lowering {

/** Marks the Func's own coordinates apart from its readers'. */
inline const std::string own_prefix = "spillway.own.";

/** Whether this is a reader's coordinate, which may vary within one of the Func's rows. */
bool is_swept(const Variable *variable);

/** A read, in terms of the Func's own coordinates wherever that is possible. */
struct Reach {
    const Reader *reader;
    const Read *read;
    /** Whether the read is made by one of the Func's own updates. */
    bool is_own;
    /** The reader's value for each of those coordinates. */
    std::map<std::string, Expr> row;
    Expr index;
    std::vector<Expr> guards, choices;
    /** The loads that are made whenever this read is. */
    ExprSet loads;
    Span span;
};

/** The facts that hold wherever the value that is read gets used. If even an unused value can do harm, it returns only
 * those that hold wherever the read is made, unless `ignores_harm` is set. */
Facts facts_at(const Reach &reach, Symbols &symbols, bool ignores_harm = false);

/** Whether those facts take the reader to stay within a `bound` that the tail of a split can pass. */
bool may_pass_a_bound(const Reach &reach);

/** Whether the span's length depends on a load. */
bool is_ragged(const Span &span, const Symbols &symbols);

}  // namespace spillway::lowering

#endif
