#include "lowering/ragged/motion.h"

#include "lowering/ragged/reads.h"

namespace spillway::lowering {
namespace {

/** The loops that a variable has been split, fused or renamed into. */
std::set<std::string> loops_over(const std::string &variable, const StageSchedule &schedule) {
    std::set<std::string> loops = {variable};
    for (const Split &split : schedule.splits()) {
        if (split.split_type == Split::FuseVars) {
            if (loops.erase(split.inner) + loops.erase(split.outer) != 0) {
                loops.insert(split.old_var);
            }
        } else if (loops.erase(split.old_var) != 0) {
            loops.insert(split.outer);
            if (split.split_type == Split::SplitVar) {
                loops.insert(split.inner);
            }
        }
    }
    return loops;
}

Expr symbol(const Function &func, const std::string &variable) {
    return Variable::make(Int(32), func.name() + "." + variable);
}

}  // namespace

LoopNames names_of(const std::set<Site> &sites) {
    LoopNames names;
    for (const Site &site : sites) {
        for (const Loop &loop : site) {
            names.emplace(loop.func, loop.stage, loop.dim->var);
        }
    }
    return names;
}

Motion Motions::of(const Function &consumer, const StageDefinition &stage, const Expr &e) {
    // Halide's bounds inference takes a load for any value of its type.
    Motion motion{e, !contains<Call>(e, is_load), false};
    const std::set<std::string> direct = coordinates_outside_loads(e);
    std::map<std::string, Expr> identities;
    for_each_node<Variable>(e, [&](const Variable *op) {
        if (is_coordinate(op)) {
            const Motion part = of_variable(consumer, stage, op->name);
            identities[op->name] = part.identity;
            motion.is_fixed = motion.is_fixed && part.is_fixed;
            motion.moves = motion.moves || (part.moves && direct.count(op->name) != 0);
        }
    });
    motion.identity = substitute(identities, e);
    return motion;
}

Motion Motions::of_variable(const Function &consumer, const StageDefinition &stage, const std::string &variable) {
    const std::set<std::string> own = loops_over(variable, stage.definition.schedule());
    const auto enclosing = static_cast<size_t>(std::count_if(own.begin(), own.end(), [&](const std::string &loop) {
        return loops.count({consumer.name(), stage.stage, loop}) != 0;
    }));
    const std::vector<std::string> &args = consumer.args();
    const auto dimension = static_cast<size_t>(std::find(args.begin(), args.end(), variable) - args.begin());
    const bool follows_callers = dimension < args.size() && !consumer.schedule().compute_level().is_root();
    if (enclosing == 0 && follows_callers) {
        return of_dimension(consumer, dimension);
    }
    return {symbol(consumer, variable), enclosing == own.size(), enclosing > 0};
}

Motion Motions::of_dimension(const Function &func, size_t dimension) {
    if (const auto found = known.find({func.name(), dimension}); found != known.end()) {
        return found->second;
    }
    Motion motion;
    bool is_one_expression = true;
    for (const Function &caller : funcs) {
        for (const StageDefinition &stage :
             caller.same_as(func) ? std::vector<StageDefinition>() : definitions_of(caller)) {
            Definition copy = stage.definition.get_copy();
            is_one_expression &= rewrite_reads(copy, func.name(), [&](const Read &read) {
                const Expr &arg = read.args[dimension];
                const Motion part = is_modest(arg) ? of(caller, stage, arg) : Motion{Expr(), false, true};
                is_one_expression &= part.identity.defined() && is_modest(part.identity) &&
                                     (!motion.identity.defined() || equal(motion.identity, part.identity));
                motion = {part.identity, motion.is_fixed && part.is_fixed, motion.moves || part.moves};
                return read.args;
            });
        }
    }
    if (!is_one_expression || !motion.identity.defined()) {
        motion = {symbol(func, func.args()[dimension]), false, motion.moves};
    }
    return known[{func.name(), dimension}] = motion;
}

}  // namespace spillway::lowering
