#ifndef SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H
#define SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H

/** \file
 * Which loops enclose each Func, read from the schedule before anything is lowered.
 */

#include <algorithm>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

using Environment = std::map<std::string, Function>;

struct StageDefinition {
    int stage;
    Definition definition;
};

/** The pure and update definitions of a Func, and all of their specializations. */
std::vector<StageDefinition> definitions_of(Function func);

/** What lowering would do first, so that each call names the Func that it reads. */
void substitute_wrappers(const std::vector<Function> &outputs);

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
bool in_threads(const Site &site);

/** The outermost loop over blocks, which identifies the kernel that a site is in; null on the host. */
const Dim *kernel_of(const Site &site);

bool has_own_loop(const Function &func, ForType type);
bool has_storage(const Function &func);

class LoopNest {
public:
    /** Locks the loop levels of the outputs and of all that they call. */
    explicit LoopNest(const std::vector<Function> &outputs);

    /** Where a Func is computed: more than one place if stages or specializations of its consumer differ. */
    const std::set<Site> &sites(const std::string &func);

    template<typename Predicate>
    bool any_site(const Function &func, Predicate predicate) {
        const std::set<Site> &all = sites(func.name());
        return std::any_of(all.begin(), all.end(), predicate);
    }

    /** The Funcs that the pipeline itself allocates. */
    std::vector<Function> stored_funcs() const;

    bool is_output(const Function &func) const {
        return output_names.count(func.name()) != 0;
    }

    const Environment &funcs() const {
        return env;
    }

    /** Where a Func's values are evaluated: its sites, with its own loops inside. */
    std::set<Site> bodies(const std::string &func);

private:
    Site own_loops(const std::string &func, StageDefinition &stage) const;
    std::set<Site> nest(const std::string &func, const Site &inner);
    std::set<Site> sites_at(const std::string &func, const LoopLevel &level);
    std::set<Site> sites_in_callers(const std::string &func);
    std::set<std::string> callees(const Function &caller, const Definition &definition) const;
    bool depends_on(const Function &caller, const Definition &definition, const std::string &func);

    Environment env;
    std::set<std::string> output_names;
    std::map<std::string, std::set<Site>> known_sites;
    std::map<std::pair<std::string, std::string>, bool> known_dependences;
};

}  // namespace spillway::lowering

#endif
