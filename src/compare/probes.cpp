#include "compare/probes.h"

#include "compare/meter.h"

namespace spillway::comparing {
namespace {

using namespace Halide::Internal;
using Halide::Expr;

Expr probe(const char *name, const std::vector<Expr> &arguments) {
    return Call::make(Halide::Int(32), name, arguments, Call::Extern);
}

class AddProbes : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        return op->for_type == ForType::GPUBlock ? Block::make(Evaluate::make(probe("spillway_meter_launch", {})), op)
                                                 : IRMutator::visit(op);
    }

    Expr visit(const Call *op) override {
        const bool holds = op->name == "halide_device_malloc" || op->name == "halide_device_and_host_malloc" ||
                           op->name == "halide_copy_to_device";
        if (!holds && op->name != "halide_device_free" && op->name != "halide_device_and_host_free") {
            return IRMutator::visit(op);
        }
        const Expr before = probe(holds ? "spillway_meter_hold" : "spillway_meter_drop", {op->args.front()});
        return Call::make(op->type, Call::return_second, {before, op}, Call::Intrinsic);
    }
};

}  // namespace

bool is_defined(const Halide::Pipeline &pipeline) {
    const std::vector<Halide::Func> outputs = pipeline.defined() ? pipeline.outputs() : std::vector<Halide::Func>();
    return !outputs.empty() && std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Halide::Func::defined));
}

Halide::Pipeline with_probes(const ScheduleVariant &variant) {
    Halide::Pipeline pipeline = variant.build ? variant.build() : Halide::Pipeline();
    if (!is_defined(pipeline)) {
        throw std::invalid_argument("its build function gave no defined Func");
    }
    if (variant.options) {
        enable(pipeline, *variant.options);
    }
    pipeline.add_custom_lowering_pass(new AddProbes);
    std::map<std::string, Halide::JITExtern> externs = pipeline.get_jit_externs();
    externs.insert({{"spillway_meter_launch", Halide::JITExtern(spillway_meter_launch)},
                    {"spillway_meter_hold", Halide::JITExtern(spillway_meter_hold)},
                    {"spillway_meter_drop", Halide::JITExtern(spillway_meter_drop)}});
    pipeline.set_jit_externs(externs);
    return pipeline;
}

}  // namespace spillway::comparing
