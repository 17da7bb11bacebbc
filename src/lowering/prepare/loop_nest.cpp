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

LoopNest::LoopNest(const std::vector<Function> &outputs) : env(build_environment(outputs)) {
    for (auto &[name, func] : env) {
        func.lock_loop_levels();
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
    std::set<Site> matching;
    std::set<Site> consuming;
    for (StageDefinition &stage : definitions_of(parent->second)) {
        Site loops = own_loops(parent->first, stage);
        const auto loop = std::find_if(loops.begin(), loops.end(), [&](const Loop &each) { return each.is_at(level); });
        if (loop != loops.end()) {
            loops.erase(loop + 1, loops.end());
            (depends_on(parent->second, stage.definition, func) ? consuming : matching)
                .merge(nest(parent->first, loops));
        }
    }
    // With compute_with, the consumer can be a stage that is fused into the parent's loops.
    return consuming.empty() ? matching : consuming;
}

std::set<Site> LoopNest::sites_in_callers(const std::string &func) {
    std::set<Site> all;
    for (const auto &[name, caller] : env) {
        for (StageDefinition &stage : definitions_of(caller)) {
            if (callees(caller, stage.definition).count(func) != 0) {
                all.merge(nest(name, own_loops(name, stage)));
            }
        }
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

bool LoopNest::depends_on(const Function &caller, const Definition &definition, const std::string &func) {
    const std::set<std::string> direct = callees(caller, definition);
    return direct.count(func) != 0 || std::any_of(direct.begin(), direct.end(), [&](const std::string &name) {
               const auto [entry, is_new] = known_dependences.try_emplace({name, func}, false);
               if (is_new) {
                   for (const StageDefinition &stage : definitions_of(env.at(name))) {
                       entry->second = entry->second || depends_on(env.at(name), stage.definition, func);
                   }
               }
               return entry->second;
           });
}

}  // namespace spillway::lowering
