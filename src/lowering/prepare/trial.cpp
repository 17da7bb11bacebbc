#include "lowering/prepare/trial.h"

namespace spillway::lowering {
namespace {

class Stop : public IRMutator {
public:
    struct Reached {};

    using IRMutator::mutate;
    Stmt mutate(const Stmt & /*pipeline*/) override {
        throw Reached();
    }
};

bool is_harmless(const LoopNest &nest, const Loop &loop) {
    for (const StageDefinition &stage : definitions_of(nest.funcs().at(loop.func))) {
        const StageSchedule &schedule = stage.definition.schedule();
        for (const Dim &dim : schedule.dims()) {
            if (&dim == loop.dim) {
                return dim.for_type != ForType::Unrolled && has_constant_bounds(schedule, dim.var);
            }
        }
    }
    return false;
}

/** Whether the predicate holds for a definition that reads the Func, or reads an inlined Func that does. It is also
 * given the caller, and the Func that is read. */
template<typename Predicate>
bool any_reader(LoopNest &nest, const Function &func, Predicate predicate) {
    std::set<std::string> seen;
    for (std::vector<std::string> pending = {func.name()}; !pending.empty();) {
        const std::string callee = pending.back();
        pending.pop_back();
        for (const auto &[name, stage] : nest.callers_of(callee)) {
            const Function &caller = nest.funcs().at(name);
            if (predicate(stage.definition, caller, callee)) {
                return true;
            }
            if (!has_storage(caller) && seen.insert(name).second) {
                pending.push_back(name);
            }
        }
    }
    return false;
}

/** Whether its size may have a product or a quotient of two variables, which can have no bound along even the plainest
 * loop. They come from fused loops, and from indices, its readers' or those of the inlined Funcs between. */
bool may_be_nonlinear(LoopNest &nest, const Function &func) {
    const auto is_nonlinear = [](const Expr &index) {
        return contains<Mul>(index, [](const Mul *op) { return !is_const(op->a) && !is_const(op->b); }) ||
               contains<Div>(index, [](const Div *op) { return !is_const(op->b); });
    };
    const auto reads_nonlinearly = [&](const Definition &reader, const Function &caller, const std::string &callee) {
        return has_fused_loops(caller) || contains<Call>(as_one_expression(reader), [&](const Call *op) {
                   return nest.reaches(caller, op, callee) &&
                          std::any_of(op->args.begin(), op->args.end(), is_nonlinear);
               });
    };
    return has_fused_loops(func) || any_reader(nest, func, reads_nonlinearly);
}

/** Halide gives up on any part of a condition that varies along an inner loop, as an RVar does. */
bool may_skip_a_point(const Expr &condition, const Function &reader) {
    if (const And *op = condition.as<And>()) {
        return may_skip_a_point(op->a, reader) || may_skip_a_point(op->b, reader);
    }
    const auto is_rvar = [&](const Variable *op) {
        return !op->param.defined() && !op->image.defined() && dimension_of(reader, op->name) == reader.args().size();
    };
    const bool has_parts = contains<And>(condition) || contains<Or>(condition);
    return may_fail_over_a_range(condition) && (has_parts || !contains<Variable>(condition, is_rvar));
}

}  // namespace

bool may_skip_stages(LoopNest &nest) {
    const auto reads_in_part = [&](const Definition &reader, const Function &caller, const std::string &callee) {
        // The Vars of such a Func are sums of its loops' own, which leave no name to repeat.
        if (caller.schedule().compute_level().is_root() && !has_fused_loops(caller)) {
            return false;
        }
        const auto reads = [&](const Expr &e) {
            return contains<Call>(e, [&](const Call *op) { return nest.reaches(caller, op, callee); });
        };
        return may_skip_a_point(substitute_in_all_lets(reader.predicate()), caller) ||
               contains<Select>(as_one_expression(reader), [&](const Select *op) {
                   return may_skip_a_point(op->condition, caller) && reads(op->true_value) != reads(op->false_value);
               });
    };
    const std::vector<Function> stored = nest.stored_funcs();
    return std::any_of(stored.begin(), stored.end(), [&](const Function &func) {
        return nest.any_site(func, in_kernel) && any_reader(nest, func, reads_in_part);
    });
}

bool may_trip_halide(LoopNest &nest, const Function &func, bool may_skip, KnownSpreads &known) {
    const auto is_hard_to_leave = [&](const Site &site) {
        for (auto loop = site.rbegin(); kernel_of(site) != nullptr && loop->dim->for_type != ForType::GPUBlock;
             ++loop) {
            if (!is_harmless(nest, *loop) || may_be_nonlinear(nest, func)) {
                return true;
            }
        }
        return false;
    };
    return func.dimensions() > 0 && nest.any_site(func, in_kernel) &&
           (may_skip || nest.any_site(func, is_hard_to_leave)) && !has_fixed_size(nest, func, known);
}

Stmt lower_until_custom_passes(const std::vector<Function> &outputs, const Target &target) {
    Snapshot snapshot;
    Stop stop;
    try {
        lower(outputs, "trial", target, {}, LinkageType::External, {}, false, {&snapshot, &stop});
    } catch (const Stop::Reached &) {
        return snapshot.pipeline;
    }
    return {};
}

Target trial_target() {
    return get_host_target().with_feature(Target::OpenCL).with_feature(Target::CUDA);
}

Trial try_lowering(const std::vector<Function> &outputs) {
    if (!exceptions_enabled()) {
        return {};  // an error would end the process either way
    }
    try {
        return {lower_until_custom_passes(outputs, trial_target())};
    } catch (const Halide::Error &error) {
        const auto says = [&](const char *text) { return std::string(error.what()).find(text) != std::string::npos; };
        return {Stmt(), true, says("Repeated name") || says("pos_inf")};
    }
}

}  // namespace spillway::lowering
