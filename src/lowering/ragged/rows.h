#ifndef SPILLWAY_LOWERING_RAGGED_ROWS_H
#define SPILLWAY_LOWERING_RAGGED_ROWS_H

/** \file
 * Proves that a Func is needed, along one dimension, only over a span that is loaded for each of its rows.
 */

#include <optional>

#include "lowering/ragged/motion.h"
#include "lowering/ragged/reads.h"

namespace spillway::lowering {

/** One definition that reads the Func, which may be an update of its own. */
struct Reader {
    Function func;
    StageDefinition stage;
    std::vector<Read> reads;
    /** The values of its pure Vars that anything reads, where its schedule or an rfactor has fixed them. */
    std::map<std::string, Interval> used;
};

/** A coordinate that tells rows apart, and that the Func does not have: the row of a CSR segment. */
struct AddedCoordinate {
    std::string name;
    /** The variable that has its value, in each reader. */
    std::vector<Expr> in_readers;
};

/** Its expressions use the Func's own Vars, and the added ones. */
struct Rows {
    Expr start, length;
    /** The last index, in a form whose bounds are no wider than those of the reads. */
    Expr last;
    std::vector<AddedCoordinate> added;
    /** Whether each realization holds whole rows, which can be long. */
    bool is_worth_sizing = false;
};

struct RowFinding {
    std::optional<Rows> rows;
    /** Why there are none, if some read does stop at a loaded length. */
    std::string obstacle;
};

/** `outside` names the Funcs that are stored, and complete, before the launch starts. */
RowFinding find_rows(const Function &func, size_t dimension, const std::vector<Reader> &readers, Motions &motions,
                     const std::set<std::string> &outside);

/** Those of a read's choices that can limit its index, or let Halide skip the Func. The others test data. */
std::vector<Expr> telling_choices(const Reader &reader, const Read &read, size_t dimension, Motions &motions);

}  // namespace spillway::lowering

#endif
