#ifndef SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H
#define SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H

/** \file
 * Which loops enclose each Func, read from the schedule before anything is lowered.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

using Environment = std::map<std::string, Function>;

struct StageDefinition {
    int stage;
    Definition definition;
};

/** The pure and update definitions of a Func, and all of their specializations. */
std::vector<StageDefinition> definitions_of(Function func);

struct Loop {
    std::string func;
    int stage;
    Dim *dim;  // changing it changes the schedule

    bool is_at(const LoopLevel &level) const;
    /** The level of this loop, for a Func that is computed inside it at `compute`. */
    LoopLevel as_level(const LoopLevel &compute) const;

    bool operator<(const Loop &other) const {
        return dim < other.dim;
    }
};

/** The loops around one place in the pipeline, outermost first. */
using Site = std::vector<Loop>;

bool has_loop(const Site &site, ForType type);

class LoopNest {
public:
    /** The Funcs' loop levels must be locked. */
    LoopNest(const Environment &funcs, const std::vector<Function> &outputs);

    /** Where a Func is computed: more than one place if stages or specializations of its consumer differ. */
    const std::set<Site> &sites(const std::string &func);

    /** Where a Func's values are evaluated: its sites, with its own loops inside. */
    std::set<Site> bodies(const std::string &func);

private:
    Site own_loops(const std::string &func, StageDefinition &stage) const;
    std::set<Site> nest(const std::string &func, const Site &inner);
    std::set<Site> sites_at(const std::string &func, const LoopLevel &level);
    std::set<Site> sites_in_callers(const std::string &func);
    std::set<std::string> callees(const Function &caller, const Definition &definition) const;
    bool depends_on(const Function &caller, const Definition &definition, const std::string &func);

    const Environment &env;
    std::set<std::string> output_names;
    std::map<std::string, std::set<Site>> known_sites;
    std::map<std::pair<std::string, std::string>, bool> known_dependences;
};

}  // namespace spillway::lowering

#endif
