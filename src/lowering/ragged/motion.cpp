#include "lowering/ragged/motion.h"

namespace spillway::lowering {

LoopNames names_of(const Site &site) {
    LoopNames names;
    for (const Loop &loop : site) {
        names.emplace(loop.func, loop.stage, loop.dim->var);
    }
    return names;
}

Motion Motions::of(const Reader &reader, const Read &read, const Expr &e) {
    // A specialization can take a select's branch away, and with it what that loads.
    const bool may_vanish =
        !read.choices.empty() && definitions_of(reader.func).size() > reader.func.updates().size() + 1;
    // Halide's bounds inference takes a load for any value of its type.
    Motion motion{e, !read.narrows(e) && !may_vanish, false, !contains<Call>(e, is_load), false};
    const std::set<std::string> direct = coordinates_outside_loads(e);
    std::map<std::string, Expr> identities;
    for_each_node<Variable>(e, [&](const Variable *op) {
        if (is_coordinate(op)) {
            const Motion part = of_variable(reader, op->name);
            identities[op->name] = part.identity;
            motion.is_whole = motion.is_whole && part.is_whole;
            motion.overshoots = motion.overshoots || part.overshoots;
            motion.is_fixed = motion.is_fixed && part.is_fixed;
            motion.moves = motion.moves || (part.moves && direct.count(op->name) != 0);
        }
    });
    motion.identity = substitute(identities, e);
    return motion;
}

Motion Motions::of_variable(const Reader &reader, const std::string &variable) {
    const Function &func = reader.func;
    const Descent descent = descent_of(variable, reader.stage.definition.schedule());
    const auto count_in = [&](const LoopNames &names) {
        return static_cast<size_t>(
            std::count_if(descent.loops.begin(), descent.loops.end(), [&](const std::string &loop) {
                return names.count({func.name(), reader.stage.stage, loop}) != 0;
            }));
    };
    const size_t enclosing = count_in(loops);
    const size_t dimension = dimension_of(func, variable);
    const bool is_pure = dimension < func.args().size();
    // Inside a stage's loops, Halide computes producers for all that the stage touches, tails included.
    const bool is_around = loops.count({func.name(), reader.stage.stage, Var::outermost().name()}) != 0;
    const bool is_exact = descent.is_exact && count_in(slid) == 0;

    const bool follows_callers = is_pure && enclosing == 0 && !func.schedule().compute_level().is_root();
    Motion motion = follows_callers ? of_dimension(func, dimension)
                                    : Motion{Expr(), true, false, enclosing == descent.loops.size(), enclosing > 0};
    motion.overshoots = !is_around && (motion.overshoots || !is_exact);
    const bool is_own = is_pure && (!is_always_pure(func, dimension) || (is_around && !is_exact));
    if (is_own || !motion.identity.defined()) {
        const std::string stage = is_own ? ".s" + std::to_string(reader.stage.stage) : "";
        motion.identity = Variable::make(Int(32), func.name() + stage + "." + variable);
        motion.is_whole = true;
    }
    return motion;
}

Motion Motions::of_dimension(const Function &func, size_t dimension) {
    if (const auto found = known.find({func.name(), dimension}); found != known.end()) {
        return found->second;
    }
    const std::optional<std::vector<Reader>> readers = graph.readers_of(func);
    Motion motion{Expr(), false, !readers};
    bool is_one_expression = readers && only_serves_callers(func, dimension);
    for (const Reader &reader : readers.value_or(std::vector<Reader>())) {
        for (const Read &read : reader.func.same_as(func) ? std::vector<Read>() : reader.reads) {
            const Expr &arg = read.args[dimension];
            const Motion part = is_modest(arg) ? of(reader, read, arg) : Motion{Expr(), false, true, false, true};
            is_one_expression &= part.identity.defined() && is_modest(part.identity) &&
                                 (!motion.identity.defined() || equal(motion.identity, part.identity));
            motion = {part.identity, motion.is_whole || part.is_whole, motion.overshoots || part.overshoots,
                      motion.is_fixed && part.is_fixed, motion.moves || part.moves};
        }
    }
    if (!is_one_expression || !motion.identity.defined()) {
        motion = {Expr(), true, motion.overshoots, false, motion.moves};
    }
    return known[{func.name(), dimension}] = motion;
}

}  // namespace spillway::lowering
