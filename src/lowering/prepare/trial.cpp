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

/** Whether an inlined Func, such as a sum, is needed at one point wherever it is used. */
bool is_read_at_one_point(const LoopNest &nest, const Function &func) {
    const Function *reader = nullptr;
    const Call *first = nullptr;
    bool is_one_point = func.schedule().compute_level().is_inlined() && func.wrappers().empty();
    for (const auto &entry : nest.funcs()) {
        if (entry.first == func.name()) {
            continue;
        }
        for_each_node<Call>(entry.second, [&](const Call *call) {
            if (call->call_type == Call::Halide && call->name == func.name()) {
                is_one_point = is_one_point && (reader == nullptr || reader == &entry.second) &&
                               std::all_of(call->args.begin(), call->args.end(),
                                           [](const Expr &arg) { return arg.as<Variable>() != nullptr; }) &&
                               (first == nullptr || equal(first, call));
                reader = &entry.second;
                first = call;
            }
        });
    }
    return is_one_point && reader != nullptr && (nest.is_output(*reader) || has_storage(*reader));
}

/** From the bounds in its schedule, or from loops that Halide would refuse otherwise. */
bool has_fixed_size(LoopNest &nest, const Function &func) {
    const FuncSchedule &schedule = func.schedule();
    const bool is_rounded_up = !nest.any_site(func, [](const Site &site) { return !in_threads(site); });
    const auto is_fixed = [&](const StorageDim &stored) {
        const auto bounds_it = [&](const Bound &bound) {
            return bound.var == stored.var && bound.extent.defined() && is_const(bound.extent);
        };
        const auto writes_it_out = [&](const Dim &dim) {
            return dim.var == stored.var && (dim.for_type == ForType::Unrolled || dim.for_type == ForType::Vectorized);
        };
        const std::vector<Dim> &dims = func.definition().schedule().dims();
        return std::any_of(schedule.bounds().begin(), schedule.bounds().end(), bounds_it) ||
               (is_rounded_up && std::any_of(dims.begin(), dims.end(), writes_it_out));
    };
    return !func.has_extern_definition() && schedule.store_level() == schedule.compute_level() &&
           std::all_of(schedule.storage_dims().begin(), schedule.storage_dims().end(), is_fixed);
}

bool has_constant_bounds(const StageSchedule &schedule, std::string var) {
    for (const Split &split : reverse_view(schedule.splits())) {
        if (split.split_type == Split::SplitVar && split.inner == var) {
            return is_const(split.factor);
        }
        if (split.split_type == Split::RenameVar && split.outer == var) {
            var = split.old_var;
        } else if (split.outer == var || split.old_var == var) {
            return false;
        }
    }
    return var == Var::outermost().name() ||
           std::any_of(schedule.rvars().begin(), schedule.rvars().end(), [&](const ReductionVariable &rvar) {
               return rvar.var == var && is_const(rvar.min) && is_const(rvar.extent);
           });
}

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

}  // namespace

bool may_trip_halide(LoopNest &nest, const Function &func) {
    return func.dimensions() > 0 && !has_fixed_size(nest, func) && !is_read_at_one_point(nest, func) &&
           nest.any_site(func, [&](const Site &site) {
               for (auto loop = site.rbegin(); kernel_of(site) != nullptr && loop->dim->for_type != ForType::GPUBlock;
                    ++loop) {
                   if (!is_harmless(nest, *loop)) {
                       return true;
                   }
               }
               return false;
           });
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

Trial try_lowering(const std::vector<Function> &outputs) {
    if (!exceptions_enabled()) {
        return Trial::Lowers;  // an error would end the process either way
    }
    try {
        lower_until_custom_passes(outputs, get_host_target().with_feature(Target::OpenCL).with_feature(Target::CUDA));
    } catch (const Halide::Error &error) {
        const auto says = [&](const char *text) { return std::string(error.what()).find(text) != std::string::npos; };
        return says("Repeated name") || says("\"pos_inf\"") ? Trial::TripsOnASize : Trial::OtherError;
    }
    return Trial::Lowers;
}

}  // namespace spillway::lowering
