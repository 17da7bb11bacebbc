#include <dlfcn.h>

#include "lowering/pass.h"
#include "lowering/prepare/prepare.h"
#include "runtime/abi.h"

namespace spillway {
namespace {

using lowering::refuse;

/** JIT finds the runtime among the process's global symbols, and a plug-in's are not among them. */
void expose_runtime_to_jit() {
    Dl_info library;
    if (dladdr(reinterpret_cast<void *>(&spillway_call_begin), &library) != 0) {
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    }
}

void check(const std::string &name, const std::vector<Halide::CustomLoweringPass> &passes, const Options &options) {
    if (lowering::find_pass(passes) != nullptr) {
        refuse("Func " + name + " is already enabled. Call spillway::enable once, after scheduling.");
    }
    if (options.max_slots < 0 || options.max_pool_bytes < 0 || options.shared_limit < 0) {
        refuse("the Options for Func " + name + " have a negative limit. Use 0 to ask the device.");
    }
}

/** Gives `copy` our pass, then the passes and handlers of `original`. Works on Funcs and on Pipelines. */
template<typename Handle>
void finish(Handle &copy, Handle &original, const lowering::Marks &marks, const Options &options) {
    copy.add_custom_lowering_pass(new lowering::Pass(marks, options));
    for (const Halide::CustomLoweringPass &pass : original.custom_lowering_passes()) {
        // The original owns its passes, so it has to live as long as we use them.
        copy.add_custom_lowering_pass(pass.pass, [original] { (void)original; });
    }
    copy.jit_handlers() = original.jit_handlers();
    expose_runtime_to_jit();
}

}  // namespace

void enable(Halide::Func &output, const Options &options) {
    if (!output.defined()) {
        refuse("Func " + output.name() + " has no definition. Define and schedule it before spillway::enable.");
    }
    check(output.name(), output.custom_lowering_passes(), options);
    const lowering::Prepared prepared = lowering::prepare({output}, options);
    Halide::Func copy = prepared.outputs.front();
    finish(copy, output, prepared.marks, options);
    output = copy;
}

void enable(Halide::Pipeline &pipeline, const Options &options) {
    if (!pipeline.defined() || pipeline.outputs().empty()) {
        refuse("the Pipeline has no outputs. Construct it from its Funcs before spillway::enable.");
    }
    check(pipeline.outputs().front().name(), pipeline.custom_lowering_passes(), options);
    const lowering::Prepared prepared = lowering::prepare(pipeline.outputs(), options);
    Halide::Pipeline copy(prepared.outputs, pipeline.requirements());
    copy.set_jit_externs(pipeline.get_jit_externs());
    finish(copy, pipeline, prepared.marks, options);
    pipeline = copy;
}

}  // namespace spillway
