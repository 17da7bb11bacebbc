#ifndef SPILLWAY_LOWERING_RAGGED_READS_H
#define SPILLWAY_LOWERING_RAGGED_READS_H

/** \file
 * Lists where a pipeline reads a Func, and under what conditions. A read stops at a length because of an RDom's
 * predicate, a select or its own index, so those are kept with each read. Predicates and selects are kept apart,
 * because a select loads both of its values and only then discards one.
 */

#include <functional>
#include <optional>

#include "lowering/prepare/loop_nest.h"

namespace spillway::lowering {

/** One call of a Func. Its expressions have no lets. */
struct Read {
    enum class Place { Predicate, Argument, Value };

    std::vector<Expr> args;
    Place place;
    /** Unless these hold, nothing is loaded. */
    std::vector<Expr> guards;
    /** Unless these hold, the value is loaded but not used. */
    std::vector<Expr> choices;
    /** Even where it is not used, its value reaches something that a wrong one could break, such as a promise. */
    bool is_observed = false;

    /** Whether any of the conditions could make Halide infer a smaller range for a variable of `e`. */
    bool narrows(const Expr &e) const;
};

/** One definition that reads a Func, which may be an update of its own. */
struct Reader {
    Function func;
    StageDefinition stage;
    std::vector<Read> reads;
};

/** Replaces each call to `func` by what `rewrite` returns, in the order of Reader::reads. */
void rewrite_reads(Definition definition, const std::string &func, const std::function<Expr(const Call *)> &rewrite);

class CallGraph {
public:
    explicit CallGraph(const LoopNest &nest);

    /** The definitions that read a Func. It first inlines into them any inlined Funcs in between. Returns nothing if an
     * extern stage reads the Func, or if there are too many reads. */
    std::optional<std::vector<Reader>> readers_of(const Function &func) const;

    /** The Funcs that read any of `funcs`, directly or not. */
    std::set<std::string> consumers_of(const std::set<std::string> &funcs) const;

    /** The Funcs that are not inlined, with producers first. */
    std::vector<Function> stored;

private:
    std::vector<Function> order;
    std::set<size_t> inlined;                            // by their places in `order`
    std::map<std::string, std::vector<size_t>> callers;  // likewise
};

/** The conditions that all hold when this one does. */
std::vector<Expr> terms_of(const Expr &condition);

/** Whether this reads a Func or a buffer. */
bool is_load(const Call *call);

/** Whether this is one of the pipeline's own Vars or RVars, and not a parameter. */
bool is_coordinate(const Variable *variable);

/** The Vars and RVars that `e` uses, other than to say where to load from. */
std::set<std::string> coordinates_outside_loads(const Expr &e);

}  // namespace spillway::lowering

#endif
