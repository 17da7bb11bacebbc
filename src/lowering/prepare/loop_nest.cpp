#include "lowering/prepare/loop_nest.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

/** The Func that a call will reach once Halide has substituted the wrappers of Func::in. */
Function through_wrappers(const Function &caller, Function callee) {
    while (!callee.same_as(caller)) {
        const auto &wrappers = callee.wrappers();
        const bool caller_wraps_it = std::any_of(wrappers.begin(), wrappers.end(), [&](const auto &entry) {
            return Function(entry.second).name() == caller.name();
        });
        auto wrapper = wrappers.find(caller.name());
        if (wrapper == wrappers.end() && !caller_wraps_it) {
            wrapper = wrappers.find("");
        }
        if (wrapper == wrappers.end()) {
            break;
        }
        callee = Function(wrapper->second);
    }
    return callee;
}

}  // namespace

std::vector<StageDefinition> definitions_of(Function func) {
    std::vector<StageDefinition> all;
    if (func.definition().defined()) {
        all.push_back({0, func.definition()});
    }
    for (int update = 0; update < static_cast<int>(func.updates().size()); update++) {
        all.push_back({update + 1, func.update(update)});
    }
    for (size_t i = 0; i < all.size(); i++) {
        const StageDefinition general = all[i];
        for (const Specialization &special : general.definition.specializations()) {
            all.push_back({general.stage, special.definition});
        }
    }
    return all;
}

bool Loop::is_at(const LoopLevel &level) const {
    return !level.is_root() && !level.is_inlined() && level.match(func + ".s" + std::to_string(stage) + "." + dim->var);
}

LoopLevel Loop::as_level(const LoopLevel &compute) const {
    const int stage_index = func == compute.func_name() ? compute.get_stage_index() : -1;
    return {func, dim->var.substr(dim->var.rfind('.') + 1), dim->is_rvar(), stage_index, true};
}

bool has_loop(const Site &site, ForType type) {
    return std::any_of(site.begin(), site.end(), [&](const Loop &loop) { return loop.dim->for_type == type; });
}

bool in_threads(const Site &site) {
    return has_loop(site, ForType::GPUThread) || has_loop(site, ForType::GPULane);
}

const Dim *kernel_of(const Site &site) {
    const auto block = std::find_if(site.begin(), site.end(),
                                    [](const Loop &loop) { return loop.dim->for_type == ForType::GPUBlock; });
    return block != site.end() ? block->dim : nullptr;
}

bool in_kernel(const Site &site) {
    return kernel_of(site) != nullptr;
}

bool in_launch(const Site &site) {
    return in_kernel(site) || has_loop(site, ForType::Parallel);
}

bool has_own_loop(const Function &func, ForType type) {
    for (const StageDefinition &stage : definitions_of(func)) {
        for (const Dim &dim : stage.definition.schedule().dims()) {
            if (dim.for_type == type) {
                return true;
            }
        }
    }
    return false;
}

bool has_fused_loops(const Function &func) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::any_of(stages.begin(), stages.end(), [](const StageDefinition &stage) {
        const std::vector<Split> &splits = stage.definition.schedule().splits();
        return std::any_of(splits.begin(), splits.end(),
                           [](const Split &split) { return split.split_type == Split::FuseVars; });
    });
}

void substitute_wrappers(const std::vector<Function> &outputs) {
    Environment env = build_environment(outputs);
    for (auto &[name, func] : env) {
        func.lock_loop_levels();
    }
    for (auto &[name, func] : wrap_func_calls(env)) {
        func.schedule().wrappers().clear();
    }
}

bool has_storage(const Function &func) {
    return !func.schedule().compute_level().is_inlined() || !func.can_be_inlined();
}

bool is_always_pure(const Function &func, size_t dimension) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::all_of(stages.begin(), stages.end(), [&](const StageDefinition &stage) {
        const Variable *arg = stage.definition.args()[dimension].as<Variable>();
        return arg != nullptr && arg->name == func.args()[dimension];
    });
}

Descent descent_of(const std::string &variable, const StageSchedule &schedule) {
    Descent descent{{variable}};
    std::set<std::string> &loops = descent.loops;
    for (const Split &split : schedule.splits()) {
        if (split.split_type == Split::FuseVars) {
            if (loops.erase(split.inner) + loops.erase(split.outer) != 0) {
                loops.insert(split.old_var);
                descent.is_fused = true;
            }
        } else if (loops.erase(split.old_var) != 0) {
            loops.insert(split.outer);
            if (split.split_type == Split::SplitVar) {
                loops.insert(split.inner);
                const bool is_guarded =
                    split.tail == TailStrategy::GuardWithIf || split.tail == TailStrategy::Predicate;
                descent.is_exact = descent.is_exact && (is_guarded || is_const_one(split.factor));
                descent.is_guarded = descent.is_guarded || (is_guarded && !is_const_one(split.factor));
            }
        }
    }
    return descent;
}

size_t dimension_of(const Function &func, const std::string &variable) {
    return static_cast<size_t>(std::find(func.args().begin(), func.args().end(), variable) - func.args().begin());
}

bool only_serves_callers(const Function &func, size_t dimension) {
    const std::string &var = func.args()[dimension];
    const std::vector<Bound> &bounds = func.schedule().bounds();
    return std::none_of(bounds.begin(), bounds.end(), [&](const Bound &bound) { return bound.var == var; }) &&
           is_always_pure(func, dimension);
}

void guard_tails(const Function &func) {
    for (StageDefinition &stage : definitions_of(func)) {
        for (Split &split : stage.definition.schedule().splits()) {
            split.tail = split.split_type == Split::SplitVar ? TailStrategy::GuardWithIf : split.tail;
        }
    }
}

bool has_odd_vectors(const StageSchedule &schedule, const std::function<bool(const std::string &)> &is_unguarded) {
    const std::vector<Split> &splits = schedule.splits();
    return std::any_of(schedule.dims().begin(), schedule.dims().end(), [&](const Dim &dim) {
        const auto split = std::find_if(splits.rbegin(), splits.rend(), [&](const Split &each) {
            return each.split_type == Split::SplitVar && each.inner == dim.var;
        });
        return dim.for_type == ForType::Vectorized &&
               (split == splits.rend() ? !is_unguarded(dim.var) : !is_const_power_of_two_integer(split->factor));
    });
}

bool can_guard_tails(const Function &func) {
    const std::vector<StageDefinition> stages = definitions_of(func);
    return std::none_of(stages.begin(), stages.end(), [](const StageDefinition &stage) {
        return has_odd_vectors(stage.definition.schedule(), [](const std::string &) { return true; });
    });
}

bool needs_whole_tiles(const Function &func) {
    return !func.schedule().bounds().empty() || !can_guard_tails(func);
}

Expr as_one_expression(const Definition &definition) {
    std::vector<Expr> parts = definition.values();
    parts.insert(parts.end(), definition.args().begin(), definition.args().end());
    parts.push_back(definition.predicate());
    return substitute_in_all_lets(Call::make(Int(32), Call::bundle, parts, Call::PureIntrinsic));
}

Site slides_along(const Function &func, const Site &site) {
    const FuncSchedule &schedule = func.schedule();
    if (schedule.store_level() == schedule.compute_level() || schedule.store_level().is_inlined()) {
        return {};
    }
    const auto is_store_level = [&](const Loop &loop) { return loop.is_at(schedule.store_level()); };
    return {std::find_if(site.rbegin(), site.rend(), is_store_level).base(), site.end()};
}

LoopNest::LoopNest(const std::vector<Function> &outputs) : roots(outputs), env(build_environment(outputs)) {
    for (auto &[name, func] : env) {
        func.lock_loop_levels();
        for (const StageDefinition &stage : definitions_of(func)) {
            for (const std::string &callee : callees(func, stage.definition)) {
                callers[callee].emplace_back(name, stage);
            }
        }
    }
    for (const Function &output : outputs) {
        output_names.insert(output.name());
    }
}

std::vector<Function> LoopNest::stored_funcs() const {
    std::vector<Function> stored;
    for (const auto &[name, func] : env) {
        if (!is_output(func) && has_storage(func)) {
            stored.push_back(func);
        }
    }
    return stored;
}

const std::set<Site> &LoopNest::sites(const std::string &func) {
    // Entering the Func first ends the recursion on a circular schedule, which Halide then rejects.
    const auto [entry, is_new] = known_sites.try_emplace(func);
    if (is_new) {
        const LoopLevel &level = env.at(func).schedule().compute_level();
        if (output_names.count(func) != 0 || level.is_root()) {
            entry->second = {Site{}};
        } else {
            entry->second = level.is_inlined() ? sites_in_callers(func) : sites_at(func, level);
        }
    }
    return entry->second;
}

bool LoopNest::reaches(const Function &caller, const Call *call, const std::string &func) const {
    const auto callee = env.find(call->name);
    return call->call_type == Call::Halide && callee != env.end() &&
           through_wrappers(caller, callee->second).name() == func;
}

std::set<Site> LoopNest::bodies(const std::string &func) {
    std::set<Site> all;
    for (StageDefinition &stage : definitions_of(env.at(func))) {
        all.merge(nest(func, own_loops(func, stage)));
    }
    return all;
}

Site LoopNest::own_loops(const std::string &func, StageDefinition &stage) const {
    Site loops;
    const Function &function = env.at(func);
    if (output_names.count(func) != 0 || !function.schedule().compute_level().is_inlined() ||
        !function.can_be_inlined()) {
        std::vector<Dim> &dims = stage.definition.schedule().dims();
        std::for_each(dims.rbegin(), dims.rend(), [&](Dim &dim) { loops.push_back({func, stage.stage, &dim}); });
    }
    return loops;
}

std::set<Site> LoopNest::nest(const std::string &func, const Site &inner) {
    std::set<Site> nested;
    for (Site site : sites(func)) {
        site.insert(site.end(), inner.begin(), inner.end());
        nested.insert(site);
    }
    return nested;
}

std::set<Site> LoopNest::sites_at(const std::string &func, const LoopLevel &level) {
    const auto parent = env.find(level.func());
    if (parent == env.end()) {
        return {};
    }
    std::vector<std::pair<Definition, std::set<Site>>> matching;
    for (StageDefinition &stage : definitions_of(parent->second)) {
        Site loops = own_loops(parent->first, stage);
        const auto loop = std::find_if(loops.begin(), loops.end(), [&](const Loop &each) { return each.is_at(level); });
        if (loop != loops.end()) {
            loops.erase(loop + 1, loops.end());
            matching.emplace_back(stage.definition, nest(parent->first, loops));
        }
    }
    std::set<Site> consuming;
    std::set<Site> others;
    for (auto &[definition, its_sites] : matching) {
        (matching.size() == 1 || consumes(parent->second, definition, func) ? consuming : others).merge(its_sites);
    }
    // With compute_with, the consumer can be a stage that is fused into the parent's loops.
    return consuming.empty() ? others : consuming;
}

std::set<Site> LoopNest::sites_in_callers(const std::string &func) {
    std::set<Site> all;
    for (auto [name, stage] : callers_of(func)) {
        all.merge(nest(name, own_loops(name, stage)));
    }
    return all;
}

std::set<std::string> LoopNest::callees(const Function &caller, const Definition &definition) const {
    std::set<std::string> names;
    const auto add = [&](const std::string &name) {
        if (const auto callee = env.find(name); callee != env.end() && name != caller.name()) {
            names.insert(through_wrappers(caller, callee->second).name());
        }
    };
    for_each_node<Call>(definition, [&](const Call *call) {
        if (call->call_type == Call::Halide) {
            add(call->name);
        }
    });
    for (const ExternFuncArgument &argument : caller.extern_arguments()) {
        if (argument.is_func()) {
            add(Function(argument.func).name());
        }
    }
    return names;
}

/** Directly or not. It searches from the Func outwards, since what is between the two is inside the caller's loops. */
bool LoopNest::consumes(const Function &caller, const Definition &definition, const std::string &func) {
    const auto [entry, is_new] = known_consumers.try_emplace({&definition.schedule(), func}, false);
    for (const auto &[name, stage] : is_new ? callers_of(func) : Callers()) {
        entry->second = entry->second || (name == caller.name() ? &stage.definition.schedule() == &definition.schedule()
                                                                : consumes(caller, definition, name));
    }
    return entry->second;
}

}  // namespace spillway::lowering
