#ifndef SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H
#define SPILLWAY_LOWERING_PREPARE_LOOP_NEST_H

/** \file
 * Works out which loops enclose each Func, and which Funcs read it. `enable` must know whether a Func is in a kernel, a
 * thread or a parallel loop before Halide has built any loop, so this reads it from the schedule.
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

/** Substitutes the wrappers of Func::in, as Halide's lowering will, so that each call names the Func that it reads. */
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
bool in_kernel(const Site &site);

/** In a kernel or a parallel loop. */
bool in_launch(const Site &site);

bool has_own_loop(const Function &func, ForType type);
bool has_fused_loops(const Function &func);
bool has_storage(const Function &func);

/** Whether every update has the Func's own Var at that dimension. */
bool is_always_pure(const Function &func, size_t dimension);

/** Whether the Func's stages run along that dimension over what its callers ask for, and no more. */
bool only_serves_callers(const Function &func, size_t dimension);

/** The position of a variable among the Func's arguments, or the number of its dimensions if it is not one of them. */
size_t dimension_of(const Function &func, const std::string &variable);

/** The loops that a variable has been split, fused or renamed into. */
struct Descent {
    std::set<std::string> loops;
    /** No split on the way runs past the variable's range. */
    bool is_exact = true;
    /** Some split on the way has a test for its tail. */
    bool is_guarded = false;
    bool is_fused = false;
};

Descent descent_of(const std::string &variable, const StageSchedule &schedule);

/** Makes GuardWithIf the tail of each of the Func's splits, so that it computes no point that is not asked for. */
void guard_tails(const Function &func);

/** Whether that would make a vector's accesses predicated in a way that LLVM aborts on, as it does if some piece has a
 * single lane. A loop that is vectorized whole counts unless it `is_unguarded`. */
bool has_odd_vectors(const StageSchedule &schedule, const std::function<bool(const std::string &)> &is_unguarded);
bool can_guard_tails(const Function &func);

/** Whether it may round its region up, even after guard_tails. */
bool needs_whole_tiles(const Function &func);

/** Bundles a definition's values, arguments and predicate into one Expr with no lets. Its nodes may be heavily shared,
 * so give it only to visitors that visit a shared node once. */
Expr as_one_expression(const Definition &definition);

/** The loops of one of a Func's sites that are inside its storage. Halide may slide it along any of them. */
Site slides_along(const Function &func, const Site &site);

class LoopNest {
public:
    using Callers = std::vector<std::pair<std::string, StageDefinition>>;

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

    const std::vector<Function> &outputs() const {
        return roots;
    }

    const Environment &funcs() const {
        return env;
    }

    /** The other Funcs that read it, once for each of their definitions that does. */
    const Callers &callers_of(const std::string &func) {
        return callers[func];
    }

    /** Whether one of `caller`'s calls reads `func`. Where that is a wrapper, the call still names what it wraps. */
    bool reaches(const Function &caller, const Call *call, const std::string &func) const;

    /** Where a Func's values are evaluated: its sites, with its own loops inside. */
    std::set<Site> bodies(const std::string &func);

private:
    Site own_loops(const std::string &func, StageDefinition &stage) const;
    std::set<Site> nest(const std::string &func, const Site &inner);
    std::set<Site> sites_at(const std::string &func, const LoopLevel &level);
    std::set<Site> sites_in_callers(const std::string &func);
    std::set<std::string> callees(const Function &caller, const Definition &definition) const;
    bool consumes(const Function &caller, const Definition &definition, const std::string &func);

    std::vector<Function> roots;
    Environment env;
    std::set<std::string> output_names;
    std::map<std::string, std::set<Site>> known_sites;
    std::map<std::string, Callers> callers;
    /** By the address of a definition's schedule. */
    std::map<std::pair<const StageSchedule *, std::string>, bool> known_consumers;
};

}  // namespace spillway::lowering

#endif
