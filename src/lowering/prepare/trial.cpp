#include "lowering/prepare/trial.h"

namespace spillway::lowering {
namespace {

/** Spares the trial the compiling of kernels. */
class Stop : public IRMutator {
public:
    struct Reached {};

    using IRMutator::mutate;
    Stmt mutate(const Stmt & /*pipeline*/) override {
        throw Reached();
    }
};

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
    return func.dimensions() > 0 && nest.any_site(func, [&](const Site &site) {
        for (auto loop = site.rbegin(); kernel_of(site) != nullptr && loop->dim->for_type != ForType::GPUBlock;
             ++loop) {
            if (!is_harmless(nest, *loop)) {
                return true;
            }
        }
        return false;
    });
}

Trial try_lowering(const std::vector<Function> &outputs) {
    if (!exceptions_enabled()) {
        return Trial::Lowers;  // an error would end the process either way
    }
    Stop stop;
    try {
        const Target target = get_host_target().with_feature(Target::OpenCL).with_feature(Target::CUDA);
        lower(outputs, "trial", target, {}, LinkageType::External, {}, false, {&stop});
    } catch (const Stop::Reached &) {
        return Trial::Lowers;
    } catch (const Halide::Error &error) {
        const auto says = [&](const char *text) { return std::string(error.what()).find(text) != std::string::npos; };
        return says("Repeated name") || says("\"pos_inf\"") ? Trial::TripsOnASize : Trial::OtherError;
    }
    return Trial::Lowers;
}

}  // namespace spillway::lowering
