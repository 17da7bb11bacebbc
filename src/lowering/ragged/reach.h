#ifndef SPILLWAY_LOWERING_RAGGED_REACH_H
#define SPILLWAY_LOWERING_RAGGED_REACH_H

/** \file
 * One read of a Func that may be ragged, and what is known where it is made.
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
    /** One of the Func's own updates makes it. */
    bool is_own;
    /** The reader's value for each of those coordinates. */
    std::map<std::string, Expr> row;
    Expr index;
    std::vector<Expr> guards, choices;
    /** Those that are made whenever it is. */
    ExprSet loads;
    Span span;
};

/** They hold wherever the value is used. If a value that is not used can do harm, they hold wherever it is read, unless
 * `ignores_harm` is set. */
Facts facts_at(const Reach &reach, Symbols &symbols, bool ignores_harm = false);

/** Whether those facts take the reader to stay within a `bound` that the tail of a split can pass. */
bool may_pass_a_bound(const Reach &reach);

/** Whether a load gives its length. */
bool is_ragged(const Span &span, const Symbols &symbols);

}  // namespace spillway::lowering

#endif
