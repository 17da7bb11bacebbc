#include "lowering/prepare/footprint.h"

#include <optional>

namespace spillway::lowering {
namespace {

/** Follows a Func's consumers out to the loop that it is computed at. */
class Spreads {
public:
    Spreads(LoopNest &all, LoopLevel compute_level, KnownSpreads &found)
        : nest(all), level(std::move(compute_level)), known(found) {}

    Spread of(const Function &func, size_t dimension) {
        const auto [entry, is_new] = known.try_emplace({level.to_string(), func.name(), dimension});
        if (!is_new) {
            return entry->second;
        }
        std::optional<Spread> all;
        const auto include = [&](const Spread &part) {
            const bool is_near =
                part.place.defined() && (!all || (all->place.defined() && is_const(simplify(part.place - all->place))));
            all = is_near
                      ? Spread{part.place, part.is_point && (!all || (all->is_point && equal(part.place, all->place)))}
                      : Spread();
        };
        for (const auto &[name, stage] : nest.callers_of(func.name())) {
            const Function &caller = nest.funcs().at(name);
            const StageSchedule &schedule = stage.definition.schedule();
            const Expr whole = as_one_expression(stage.definition);
            const bool may_narrow = !is_const_one(stage.definition.predicate()) || contains<Select>(whole);
            const bool may_vanish = may_fail_over_a_range(stage.definition.predicate());
            for_each_node<Call>(whole, [&](const Call *op) {
                if (nest.reaches(caller, op, func.name())) {
                    const Spread part =
                        is_modest(op->args[dimension]) ? of(caller, schedule, op->args[dimension]) : Spread();
                    include(may_vanish || (may_narrow && !part.is_point) ? Spread() : part);
                }
            });
            if (caller.has_extern_definition()) {
                include({});
            }
        }
        return entry->second = all && is_always_pure(func, dimension) ? *all : Spread();
    }

private:
    Spread of(const Function &func, const StageSchedule &schedule, const Expr &e) {
        const auto part = [&](const Expr &operand) { return of(func, schedule, operand); };
        const auto both = [&](const auto *op) {
            const Spread a = part(op->a);
            const Spread b = part(op->b);
            return a.place.defined() && b.place.defined()
                       ? Spread{simplify(op->make(a.place, b.place)), a.is_point && b.is_point}
                       : Spread();
        };
        if (const Variable *op = e.as<Variable>()) {
            return op->param.defined() || op->image.defined() ? Spread{e, true} : of_variable(func, schedule, op->name);
        }
        if (e.as<Add>() != nullptr || e.as<Sub>() != nullptr) {
            return e.as<Add>() != nullptr ? both(e.as<Add>()) : both(e.as<Sub>());
        }
        if (const Mul *op = e.as<Mul>(); op != nullptr && (is_const(op->a) || is_const(op->b))) {
            return both(op);
        }
        std::map<std::string, Expr> points;
        bool is_point = !contains<Call>(e, [](const Call *op) { return !op->is_pure(); });
        for_each_node<Variable>(e, [&](const Variable *op) {
            const Spread spread = part(op);
            points[op->name] = spread.place;
            is_point = is_point && spread.is_point;
        });
        return is_point ? Spread{substitute(points, e), true} : has_magnitude_below(e, 1 << 12) ? Spread{0} : Spread();
    }

    Spread of_variable(const Function &func, const StageSchedule &schedule, const std::string &variable) {
        const Descent descent = descent_of(variable, schedule);
        const bool is_owner =
            level.is_inlined() ? nest.is_output(func) || has_storage(func) : func.name() == level.func();
        const size_t dimension = dimension_of(func, variable);
        if (!is_owner && dimension < func.args().size()) {
            const Spread asked =
                only_serves_callers(func, dimension) && !has_fused_loops(func) ? of(func, dimension) : Spread();
            return {asked.place, asked.is_point && descent.is_exact};
        }
        Spread spread{Variable::make(Int(32), func.name() + "." + variable), true};
        for (const Dim &dim : schedule.dims()) {
            if (is_owner && (level.is_inlined() || ends_with("." + dim.var, "." + level.var_name()))) {
                break;
            }
            if (descent.loops.count(dim.var) != 0) {
                const bool is_bounded = spread.place.defined() && has_constant_bounds(schedule, dim.var) &&
                                        !has_fused_loops(func) && !(is_owner && descent.is_guarded);
                spread = {!is_bounded ? Expr() : is_owner ? spread.place : 0, false};
            }
        }
        return spread;
    }

    LoopNest &nest;
    const LoopLevel level;
    KnownSpreads &known;
};

/** Halide refuses to unroll or vectorize a loop that no constant bounds. */
bool is_written_out(const Function &func, const std::string &var) {
    const StageSchedule &schedule = func.definition().schedule();
    const std::set<std::string> loops = descent_of(var, schedule).loops;
    return std::all_of(schedule.dims().begin(), schedule.dims().end(), [&](const Dim &dim) {
        return loops.count(dim.var) == 0 || dim.for_type == ForType::Unrolled || dim.for_type == ForType::Vectorized ||
               has_constant_bounds(schedule, dim.var);
    });
}

}  // namespace

bool may_fail_over_a_range(const Expr &condition) {
    class FindVar : public IRGraphVisitor {
    public:
        bool found = false;

    private:
        using IRGraphVisitor::visit;

        void visit(const Variable *op) override {
            found = found || (!op->param.defined() && !op->image.defined() && !op->reduction_domain.defined());
        }

        void visit(const Call *op) override {
            if (op->call_type != Call::Halide && op->call_type != Call::Image) {
                IRGraphVisitor::visit(op);
            }
        }

        void visit(const Mod * /*op*/) override {}
    } finder;
    substitute_in_all_lets(condition).accept(&finder);
    return finder.found;
}

bool has_constant_bounds(const StageSchedule &schedule, std::string loop) {
    for (const Split &split : reverse_view(schedule.splits())) {
        if (split.split_type == Split::SplitVar && split.inner == loop) {
            return is_const(split.factor);
        }
        if (split.split_type == Split::RenameVar && split.outer == loop) {
            loop = split.old_var;
        } else if (split.outer == loop || split.old_var == loop) {
            return false;
        }
    }
    return loop == Var::outermost().name() ||
           std::any_of(schedule.rvars().begin(), schedule.rvars().end(), [&](const ReductionVariable &rvar) {
               return rvar.var == loop && is_const(rvar.min) && is_const(rvar.extent);
           });
}

bool has_fixed_size(LoopNest &nest, const Function &func, KnownSpreads &known) {
    const FuncSchedule &schedule = func.schedule();
    if (func.has_extern_definition() || schedule.store_level() != schedule.compute_level()) {
        return false;
    }
    const bool is_rounded_up = !nest.any_site(func, [](const Site &site) { return !in_threads(site); });
    Spreads spreads(nest, schedule.compute_level(), known);
    for (size_t dimension = 0; dimension < func.args().size(); dimension++) {
        const std::string &var = func.args()[dimension];
        const auto bounds_it = [&](const Bound &bound) {
            return bound.var == var && bound.extent.defined() && is_const(bound.extent);
        };
        if (std::any_of(schedule.bounds().begin(), schedule.bounds().end(), bounds_it) ||
            (is_rounded_up && is_written_out(func, var))) {
            continue;
        }
        const Spread spread = has_fused_loops(func) ? Spread() : spreads.of(func, dimension);
        if (!spread.place.defined()) {
            return false;
        }
    }
    return true;
}

}  // namespace spillway::lowering
