#include <dlfcn.h>

#include "lowering/offload/offload.h"
#include "lowering/pass.h"
#include "lowering/prepare/prepare.h"
#include "runtime/abi.h"

namespace spillway {
namespace {

using lowering::refuse;

/** JIT finds the runtime among the process's global symbols, and a plug-in's are not among them. */
void expose_runtime_to_jit() {
    Dl_info library;
    if (dladdr(reinterpret_cast<void *>(&spillway_call_begin_at), &library) != 0) {
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    }
}

void check(const std::string &name, const std::vector<Halide::CustomLoweringPass> &passes) {
    if (lowering::find_pass(passes) != nullptr) {
        refuse("Func " + name + " is already enabled. Call spillway::enable once, after scheduling.");
    }
}

void check(Halide::Pipeline pipeline) {
    if (!pipeline.defined() || pipeline.outputs().empty()) {
        refuse("the Pipeline has no outputs. Construct it from its Funcs before spillway::enable.");
    }
    check(pipeline.outputs().front().name(), pipeline.custom_lowering_passes());
}

/** Gives a Func or a Pipeline the original's handlers and passes, between ours unless `first` is null. */
template<typename Handle>
void add_passes(Handle &copy, Handle &original, const lowering::Function &output, lowering::PoolPass *first) {
    if (first != nullptr) {
        copy.add_custom_lowering_pass(first);
    }
    for (const Halide::CustomLoweringPass &pass : original.custom_lowering_passes()) {
        // The original owns its passes, so it has to live as long as we use them.
        copy.add_custom_lowering_pass(pass.pass, [original] { (void)original; });
    }
    if (first != nullptr) {
        lowering::Offload::add_to(copy, output, first->options);
    }
    copy.jit_handlers() = original.jit_handlers();
}

/** `change` rewrites the copies of the outputs, and returns a pass to run before the others, or null. */
template<typename Change>
Halide::Pipeline changed_copy(Halide::Pipeline original, Change change) {
    const std::vector<lowering::Function> outputs = lowering::copy_funcs(original.outputs());
    Halide::Pipeline copy(std::vector<Halide::Func>(outputs.begin(), outputs.end()), original.requirements());
    copy.set_jit_externs(original.get_jit_externs());
    add_passes(copy, original, outputs.front(), change(outputs));
    return copy;
}

lowering::PoolPass *make_pass(const std::vector<lowering::Function> &outputs, const Options &options,
                              const std::optional<Halide::Target> &target = std::nullopt) {
    expose_runtime_to_jit();
    const std::vector<lowering::Function> originals =
        lowering::copy_funcs(std::vector<Halide::Func>(outputs.begin(), outputs.end()));
    lowering::Marks marks = lowering::prepare(outputs, options, target);
    return new lowering::PoolPass(std::move(marks), lowering::checked_options(outputs, options), originals);
}

/** Null if the generator has Spillway turned off. */
lowering::PoolPass *make_pass(const std::vector<lowering::Function> &outputs, const Halide::Target &target,
                              const internal::GeneratorSettings &settings) {
    if (settings.is_on) {
        return make_pass(outputs, settings.options, target);
    }
    lowering::prepare_for_stock_halide(outputs);
    return nullptr;
}

void write_plan(const Halide::Pipeline &pipeline, const Halide::Target &target,
                const internal::GeneratorSettings &settings) {
    if (!settings.explain_path.empty()) {
        (settings.is_on ? explain(pipeline, target, settings.device) : MemoryPlan()).write(settings.explain_path);
    }
}

}  // namespace

void enable(Halide::Func &output, const Options &options) {
    if (!output.defined()) {
        refuse("Func " + output.name() + " has no definition. Define and schedule it before spillway::enable.");
    }
    check(output.name(), output.custom_lowering_passes());
    const std::vector<lowering::Function> outputs = lowering::copy_funcs({output});
    Halide::Func copy(outputs.front());
    add_passes(copy, output, outputs.front(), make_pass(outputs, options));
    output = copy;
}

void enable(Halide::Pipeline &pipeline, const Options &options) {
    check(pipeline);
    pipeline = changed_copy(pipeline, [&](const auto &outputs) { return make_pass(outputs, options); });
}

Halide::Pipeline serializable(const Halide::Pipeline &pipeline) {
    if (!pipeline.defined() || pipeline.outputs().empty()) {
        refuse("the Pipeline has no outputs. Construct it from its Funcs before spillway::serializable.");
    }
    const bool has_pass = lowering::find_pass(Halide::Pipeline(pipeline).custom_lowering_passes()) != nullptr;
    return changed_copy(pipeline, [&](const auto &outputs) -> lowering::PoolPass * {
        for (auto &[name, func] : Halide::Internal::build_environment(outputs)) {
            if (has_pass || lowering::has_carrier(func)) {
                refuse("Func " + name + " belongs to a pipeline that is already enabled, which can't be serialized. " +
                       "Serialize the original Funcs, and call spillway::enable after reading them back.");
            }
            lowering::hide_global(func);
        }
        return nullptr;
    });
}

Halide::Pipeline internal::enabled_copy(const Halide::Pipeline &built, const Halide::Target &target,
                                        const GeneratorSettings &settings) {
    check(built);
    Halide::Pipeline copy =
        changed_copy(built, [&](const auto &outputs) { return make_pass(outputs, target, settings); });
    write_plan(copy, target, settings);
    return copy;
}

Halide::AutoschedulerParams internal::then_enable(const Halide::AutoschedulerParams &autoscheduler,
                                                  const GeneratorSettings &settings) {
    // Halide goes on to compile the pipeline that it hands over, so this one is enabled in place.
    const auto schedule_and_enable = [autoscheduler, settings](Halide::Pipeline pipeline, const Halide::Target &target,
                                                               const Halide::AutoschedulerParams &,
                                                               Halide::AutoSchedulerResults *results) {
        check(pipeline);
        *results = pipeline.apply_autoscheduler(target, autoscheduler);
        std::vector<lowering::Function> outputs;
        for (const Halide::Func &output : pipeline.outputs()) {
            outputs.push_back(output.function());
        }
        if (lowering::PoolPass *pass = make_pass(outputs, target, settings)) {
            pipeline.add_custom_lowering_pass(pass);
            lowering::Offload::add_to(pipeline, outputs.front(), pass->options);
        }
        write_plan(pipeline, target, settings);
    };
    const std::string name = lowering::fresh_name(autoscheduler.name);
    Halide::Pipeline::add_autoscheduler(name, schedule_and_enable);
    return {name, autoscheduler.extra};
}

}  // namespace spillway
