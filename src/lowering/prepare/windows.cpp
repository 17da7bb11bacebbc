#include "lowering/prepare/windows.h"

#include "lowering/prepare/carrier.h"
#include "lowering/prepare/trial.h"

namespace spillway::lowering {
namespace {

std::string name_of(const Loop &loop) {
    return loop.func + ".s" + std::to_string(loop.stage) + "." + loop.dim->var;
}

/** What Halide makes of the schedule. */
struct Slides {
    std::map<std::string, std::set<std::string>> loops;  // by Func
    std::set<std::string> started_early;
};

/** Runs the first steps of Halide's lowering, which change the Funcs. */
Slides find_slides(const std::vector<Function> &outputs) {
    Environment env = build_environment(outputs);
    for (const Function &output : outputs) {
        Func(output).compute_root().store_root();
    }
    for (auto &[name, func] : env) {
        func.lock_loop_levels();
    }
    const Target target = trial_target();
    lower_target_query_ops(env, target);
    const auto [order, groups] = realization_order(outputs, env);
    simplify_specializations(env);
    bool is_any_memoized = false;
    Stmt s = schedule_functions(outputs, groups, env, target, is_any_memoized);
    s = sliding_window(
        bounds_inference(s, outputs, order, groups, env, compute_function_value_bounds(order, env), target), env);

    const auto before_renaming = [](const std::string &loop) { return loop.substr(0, loop.find(".$n")); };
    Slides slides;
    for_each_node<Call>(s, [&](const Call *op) {
        if (op->is_intrinsic(Call::sliding_window_marker)) {
            slides.loops[op->args[0].as<StringImm>()->value].insert(before_renaming(op->args[1].as<Variable>()->name));
        }
    });
    for_each_node<For>(s, [&](const For *op) {
        if (before_renaming(op->name) != op->name) {
            slides.started_early.insert(before_renaming(op->name));
        }
    });
    return slides;
}

/** How regions move along one loop, in terms of the variables that the loop runs over, and without their offsets. It is
 * 0 for one that stays put, and undefined unless all of the region moves alike, at a steady rate. */
class Drift {
public:
    Drift(LoopNest &all, const Loop &along) : nest(all), loop(along) {}

    Expr of(const Function &func, size_t dimension) {
        const auto [entry, is_new] = known.try_emplace({func.name(), dimension});
        if (!is_new) {
            return entry->second;
        }
        std::vector<Expr> drifts;
        for (const auto &[name, stage] : nest.callers_of(func.name())) {
            const Function &caller = nest.funcs().at(name);
            const StageSchedule &schedule = stage.definition.schedule();
            for_each_node<Call>(as_one_expression(stage.definition), [&](const Call *op) {
                if (nest.reaches(caller, op, func.name())) {
                    drifts.push_back(of(caller, schedule, op->args[dimension]));
                }
            });
            if (caller.has_extern_definition()) {
                drifts.emplace_back();
            }
        }
        if (!only_serves_callers(func, dimension)) {
            drifts.emplace_back(0);
        }
        const auto is_alike = [&](const Expr &drift) { return drift.defined() && equal(drift, drifts.front()); };
        return entry->second =
                   !drifts.empty() && std::all_of(drifts.begin(), drifts.end(), is_alike) ? drifts.front() : Expr();
    }

    static bool is_zero(const Expr &drift) {
        return drift.defined() && is_const_zero(drift);
    }

private:
    Expr of(const Function &func, const StageSchedule &schedule, const Expr &e) {
        const auto part = [&](const Expr &operand) { return of(func, schedule, operand); };
        const auto both = [&](const auto *op) {
            const Expr a = part(op->a);
            const Expr b = is_const(op->b) && (e.as<Mul>() != nullptr || e.as<Div>() != nullptr) ? op->b : part(op->b);
            return a.defined() && b.defined() ? simplify(op->make(a, b)) : Expr();
        };
        if (const Variable *op = e.as<Variable>()) {
            const size_t dimension = dimension_of(func, op->name);
            return func.name() == loop.func ? (descent_of(op->name, schedule).loops.count(loop.dim->var) != 0 ? e : 0)
                   : dimension < func.args().size() ? of(func, dimension)
                                                    : 0;
        }
        if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) {
            return e.as<Add>() != nullptr ? both(e.as<Add>()) : both(e.as<Sub>());
        }
        if (const Mul *op = e.as<Mul>(); op != nullptr && (is_const(op->a) || is_const(op->b))) {
            return is_const(op->b) ? both(op) : part(op->b * op->a);
        }
        if (const Div *op = e.as<Div>(); op != nullptr && is_const(op->b)) {
            return both(op);
        }
        return contains<Variable>(e, [&](const Variable *op) { return !is_zero(part(op)); }) ? Expr() : 0;
    }

    LoopNest &nest;
    const Loop loop;
    std::map<std::pair<std::string, size_t>, Expr> known;
};

enum class Remedy { None, GuardTails, Stop };

struct Remedies {
    std::set<std::string> to_guard, to_stop;
};

class Windows {
public:
    Windows(const std::vector<Function> &outputs, Slides found) : nest(outputs), slides(std::move(found)) {}

    Remedies remedies() {
        Remedies found;
        for (const auto &[name, slid] : slides.loops) {
            const Function &func = nest.funcs().at(name);
            for (const Site &site : nest.sites(name)) {
                const Remedy remedy = remedy_for(func, site);
                if (remedy == Remedy::Stop) {
                    found.to_stop.insert(name);
                }
                if (remedy != Remedy::None) {
                    guard_with_producers(func, found);
                }
            }
        }
        return found;
    }

private:
    Remedy remedy_for(const Function &func, const Site &site) {
        Remedy remedy = Remedy::None;
        const std::set<std::string> &slid = slides.loops.at(func.name());
        for (auto loop = site.begin(); loop != site.end(); ++loop) {
            if (slid.count(name_of(*loop)) == 0) {
                continue;
            }
            const std::vector<Site> inside = producers_inside(func, *loop);
            const auto is_between = [&](const Site &other) { return other.size() < site.size(); };
            if (std::any_of(inside.begin(), inside.end(), is_between) ||
                (slid.size() > 1 && is_shared_unevenly(func, *loop))) {
                return Remedy::Stop;
            }
            for (size_t dimension = 0; dimension < func.args().size(); dimension++) {
                const auto moves_along = [&](const Loop &each) {
                    return !Drift::is_zero(drift(func, dimension, each));
                };
                if (slides.started_early.count(name_of(*loop)) != 0 && !drift(func, dimension, *loop).defined()) {
                    return Remedy::Stop;
                }
                if (!inside.empty() && has_tails(func, dimension) && std::any_of(loop, site.end(), moves_along)) {
                    remedy = can_guard(func) ? Remedy::GuardTails : Remedy::Stop;
                }
            }
        }
        return remedy;
    }

    Expr drift(const Function &func, size_t dimension, const Loop &loop) {
        return drifts.try_emplace(loop.dim, nest, loop).first->second.of(func, dimension);
    }

    static bool has_tails(const Function &func, size_t dimension) {
        const std::vector<StageDefinition> stages = definitions_of(func);
        return std::any_of(stages.begin(), stages.end(), [&](const StageDefinition &stage) {
            return !descent_of(func.args()[dimension], stage.definition.schedule()).is_exact;
        });
    }

    /** A guard makes the last tile partial, and a producer inside that rounds it up would ask for more of an input. */
    bool can_guard(const Function &func) {
        const auto is_inside = [&](const Site &site) {
            return std::any_of(site.begin(), site.end(), [&](const Loop &each) { return each.func == func.name(); });
        };
        const Environment producers = find_transitive_calls(func);
        return can_guard_tails(func) && std::none_of(producers.begin(), producers.end(), [&](const auto &entry) {
                   return needs_whole_tiles(entry.second) && nest.any_site(entry.second, is_inside);
               });
    }

    /** Either remedy changes the regions of the window and of its producers in the loop. Their tails would then reach
     * other points of an input, perhaps past those that stock Halide needs. */
    void guard_with_producers(const Function &func, Remedies &found) {
        const std::set<std::string> &slid = slides.loops.at(func.name());
        const auto is_in_loop = [&](const Site &site) {
            return std::any_of(site.begin(), site.end(),
                               [&](const Loop &each) { return slid.count(name_of(each)) != 0; });
        };
        for (const auto &[name, each] : build_environment({func})) {
            if (has_storage(each) && nest.any_site(each, is_in_loop) && can_guard(each)) {
                found.to_guard.insert(name);
            }
        }
    }

    /** With a window that is stored or computed at another level. */
    bool is_shared_unevenly(const Function &func, const Loop &loop) const {
        return std::any_of(slides.loops.begin(), slides.loops.end(), [&](const auto &entry) {
            const FuncSchedule &other = nest.funcs().at(entry.first).schedule();
            return entry.second.count(name_of(loop)) != 0 && (other.store_level() != func.schedule().store_level() ||
                                                              other.compute_level() != func.schedule().compute_level());
        });
    }

    /** Where they are computed, unless that is in the Func's own loops, which get all that they touch. */
    std::vector<Site> producers_inside(const Function &func, const Loop &loop) {
        std::vector<Site> inside;
        for (const auto &[name, producer] : find_transitive_calls(func)) {
            for (const Site &site :
                 !producer.same_as(func) && has_storage(producer) ? nest.sites(name) : std::set<Site>()) {
                if (std::any_of(site.begin(), site.end(), [&](const Loop &each) { return each.dim == loop.dim; }) &&
                    std::none_of(site.begin(), site.end(),
                                 [&](const Loop &each) { return each.func == func.name(); })) {
                    inside.push_back(site);
                }
            }
        }
        return inside;
    }

    LoopNest nest;
    const Slides slides;
    std::map<const Dim *, Drift> drifts;
};

Remedies find_remedies(const std::vector<Function> &outputs) {
    const auto copy = [&] {
        std::vector<Function> copies = deep_copy(outputs, build_environment(outputs)).first;
        substitute_wrappers(copies);
        return copies;
    };
    try {
        return Windows(copy(), find_slides(copy())).remedies();
    } catch (const Halide::Error &) {
        return {};  // the real compile will report it
    }
}

void store_where_computed(FuncSchedule &schedule) {
    schedule.store_level() = schedule.compute_level();
    if (!schedule.ring_buffer().defined()) {
        schedule.hoist_storage_level() = schedule.compute_level();
    }
    for (StorageDim &dim : schedule.storage_dims()) {
        // Private storage needs a constant size, which these may be all that gave it.
        if (is_private(schedule.memory_type()) && (dim.fold_factor.defined() || dim.bound.defined())) {
            schedule.memory_type() = Halide::MemoryType::Auto;
        }
        dim.fold_factor = dim.bound = Expr();
    }
}

}  // namespace

std::set<std::string> stop_unsound_windows(const std::vector<Function> &outputs) {
    Environment env = build_environment(outputs);
    const auto may_slide = [](const Environment::value_type &entry) {
        const FuncSchedule &schedule = entry.second.schedule();
        return !schedule.store_level().is_inlined() && schedule.store_level() != schedule.compute_level();
    };
    std::set<std::string> stopped;
    // Mending one window changes how Halide slides the others.
    while (std::any_of(env.begin(), env.end(), may_slide)) {
        const Remedies remedies = find_remedies(outputs);
        for (const std::string &name : remedies.to_guard) {
            guard_tails(env.at(name));
        }
        for (const std::string &name : remedies.to_stop) {
            store_where_computed(env.at(name).schedule());
            stopped.insert(name);
        }
        if (remedies.to_guard.empty() && remedies.to_stop.empty()) {
            break;
        }
    }
    return stopped;
}

}  // namespace spillway::lowering
