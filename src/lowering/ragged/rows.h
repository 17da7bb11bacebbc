#ifndef SPILLWAY_LOWERING_RAGGED_ROWS_H
#define SPILLWAY_LOWERING_RAGGED_ROWS_H

/** \file
 * Proves that a Func is needed, along one dimension, only over a span that is loaded for each of its rows.
 *
 * - **Every value that is used is in its row's span.** The span is the union of those of all reads (span.h). An
 *   update runs only where it writes within the span, so its own reads add nothing on a side where they stay behind
 *   what it writes.
 * - **No other value is read.** A read that is made though its value may go unused is marked to be tested first.
 * - **No input has to be larger.** A row's span needs loads, and stock Halide must make each of them for that row too.
 *
 * Whatever does not fit those proofs keeps its bound.
 */

#include "lowering/ragged/motion.h"

namespace spillway::lowering {

/** How one read is to be rewritten. */
struct RowAccess {
    /** The reader's own variables for Rows::added. */
    std::vector<Expr> added;
    /** Whether the read must be guarded, because it can be outside the row's span or in a row that is not computed. */
    bool needs_test = false;
    /** The tail of a split can take it to such a row. */
    bool overshoots = false;
};

struct Rows {
    /** 64-bit, and in terms of the Func's own Vars and the added ones. `start` is undefined unless it is loaded. */
    Expr start, end;
    /** Coordinates that tell rows apart, and that the Func does not have: the row of a CSR segment. */
    std::vector<std::string> added;
    /** For each read of each reader. */
    std::vector<std::vector<RowAccess>> accesses;
    /** Whether each realization holds whole rows, which can be long. */
    bool is_worth_sizing = false;

    bool depend_on(const std::string &var) const {
        return expr_uses_var(end, var) || (start.defined() && expr_uses_var(start, var));
    }
};

struct RowFinding {
    std::optional<Rows> rows;
    /** Why there are none, if some read does stop at a loaded length. */
    std::string obstacle;
};

/** `outside` names the Funcs that are stored, and are in no launch. */
RowFinding find_rows(const Function &func, size_t dimension, const std::vector<Reader> &readers, Motions &motions,
                     const std::set<std::string> &outside);

}  // namespace spillway::lowering

#endif
