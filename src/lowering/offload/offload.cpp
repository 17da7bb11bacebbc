#include "lowering/offload/offload.h"

#include <cstring>

#include "lowering/capture/launches.h"
#include "lowering/emit/runtime_calls.h"
#include "lowering/offload/instructions.h"
#include "lowering/offload/ptx_text.h"
#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

/** It stays around a kernel while Halide turns that into a launch, and has the name of its outermost loop. */
const char *const label_prefix = "spillway.kernel.";

/** So many fit a block even if each takes the most registers that a thread can. */
constexpr int64_t threads_with_any_registers = 256;

/** That each of a block's threads can have. Warps go to four schedulers, and get registers eight at a time. */
int64_t registers_among(int64_t threads) {
    constexpr int64_t registers = 1 << 16;
    return registers / ((threads + 127) / 128 * 128) / 8 * 8;
}

bool is_cuda_kernel(const For *loop) {
    return loop->for_type == ForType::GPUBlock && loop->device_api == DeviceAPI::CUDA;
}

const Call *find_call(const Stmt &s, const std::string &name) {
    const Call *found = nullptr;
    for_each_node<Call>(s, [&](const Call *op) { found = op->name == name ? op : found; });
    return found;
}

/** The positions of the arguments of halide_cuda_run. */
enum RunArgument : size_t { Entry = 1, Blocks = 2, Threads = 5, SharedBytes = 8, Arguments = 10 };

class FindKernels : public ContextMutator {
public:
    /** By the names of their loops. */
    std::map<std::string, std::string> entries;
    /** By their entries. */
    std::map<std::string, int64_t> most_threads;

private:
    using ContextMutator::visit;

    Expr visit(const Call *op) override {
        if (op->name != "halide_cuda_run") {
            return op;
        }
        const std::string &entry = op->args[Entry].as<StringImm>()->value;
        int64_t threads = 1;
        for (size_t d = 0; d < 3; d++) {
            threads *= most_of(with_lets(op->args[Threads + d], context), runtime::most_cuda_threads);
        }
        most_threads[entry] = std::min(threads, runtime::most_cuda_threads);
        for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Stage && starts_with(at->name, label_prefix)) {
                entries[at->name.substr(std::strlen(label_prefix))] = entry;
            }
        }
        return op;
    }
};

/** Replaces Halide's loading and launching of CUDA kernels by our runtime's. */
class LaunchByRuntime : public IRMutator {
public:
    LaunchByRuntime(const Target &compiled_for, bool launch_bounds)
        : target(compiled_for), has_launch_bounds(launch_bounds) {}

private:
    using IRMutator::visit;

    /** Halide's form is `let cuda = state in { load the module; unload it on exit; the pipeline }`. */
    Stmt with_module(const Block *body, const Call *load) {
        FindKernels kernels;
        const Stmt pipeline = body->rest.as<Block>()->rest;
        kernels.mutate(pipeline);
        std::map<std::string, std::string> bounds;
        for (const auto &[entry, threads] : kernels.most_threads) {
            if (has_launch_bounds) {
                bounds[entry] = ".maxntid " + std::to_string(threads) + ", 1, 1";
            } else if (threads > threads_with_any_registers) {
                bounds[entry] = ".maxnreg " + std::to_string(registers_among(threads));
            }
        }
        const Variable *source = load->args[1].as<Call>()->args[0].as<Variable>();
        const std::string text = finish_ptx(static_cast<const char *>(source->image.data()), bounds, target);
        // Halide looks for this name when it writes a Stmt or device code to a file.
        Buffer<uint8_t> finished(static_cast<int>(text.size() + 1), source->image.name());
        std::memcpy(finished.data(), text.c_str(), text.size() + 1);

        const std::string name = fresh_name("ptx");
        const ScopedValue<Module> scoped(module, {pointer(name), std::hash<std::string>()(text), kernels.entries});
        const Expr buffer = Variable::make(source->type, source->name, finished);
        return LetStmt::make(name, call_extern(Handle(), Call::buffer_get_host, {buffer}), mutate(pipeline));
    }

    Expr describe(const Expr &entry) const {
        return make_array({make_const(UInt(64), module.id), module.ptx, entry});
    }

    Stmt launch(const Call *run) const {
        const Expr shape = make_array({run->args.begin() + Blocks, run->args.begin() + SharedBytes + 1});
        return run_checked("spillway_lease_launch",
                           {lease_on(DeviceAPI::CUDA), stage, describe(run->args[Entry]), shape, run->args[Arguments]});
    }

    Stmt visit(const LetStmt *op) override {
        const Block *body = op->name == "cuda" ? op->body.as<Block>() : nullptr;
        if (const Call *load = body != nullptr ? find_call(body->first, "halide_cuda_initialize_kernels") : nullptr) {
            return with_module(body, load);
        }
        const Call *call = op->value.as<Call>();
        return call != nullptr && call->name == "halide_cuda_run" ? launch(call) : IRMutator::visit(op);
    }

    Stmt visit(const ProducerConsumer *op) override {
        if (!starts_with(op->name, label_prefix)) {
            return IRMutator::visit(op);
        }
        const ScopedValue<std::string> scoped(stage, stage_of(op->name.substr(std::strlen(label_prefix))));
        return mutate(op->body);
    }

    Expr visit(const Call *op) override {
        const std::string loop = loop_of_cuda_kernel(op);
        if (loop.empty()) {
            return IRMutator::visit(op);
        }
        // Another pass may have renamed the loop. The runtime then does without the kernel.
        const auto entry = module.entries.find(loop);
        return entry != module.entries.end() ? describe(entry->second) : make_zero(Handle());
    }

    struct Module {
        Expr ptx;
        uint64_t id = 0;
        std::map<std::string, std::string> entries;
    };

    const Target &target;
    const bool has_launch_bounds;
    Module module;
    std::string stage;
};

/** What is left of them would be an undefined symbol, which says nothing of the cause. */
void refuse_stray_instructions(const Stmt &pipeline) {
    for_each_node<Call>(pipeline, [](const Call *op) {
        if (const Instruction *instruction = instruction_for(op->name)) {
            refuse(std::string("the PTX instruction ") + instruction->name + " is used outside a CUDA kernel.");
        }
    });
}

}  // namespace

Offload::Offload(Function output, const Options &options, const std::vector<CustomLoweringPass> &all)
    : target(watch_target(output)), launch_bounds(options.launch_bounds), passes(all) {}

Stmt Offload::after_later_passes(Stmt kernel) const {
    bool is_later = false;
    for (const CustomLoweringPass &each : passes) {
        kernel = is_later ? each.pass->mutate(kernel) : kernel;
        is_later = is_later || each.pass == this;
    }
    return kernel;
}

Stmt Offload::mutate(const Stmt &pipeline) {
    Stmt s = pipeline;
    if (contains<For>(pipeline, is_cuda_kernel)) {
        s = rewrite_kernels(s, [&](const For *loop, const Context &) {
            return ProducerConsumer::make_produce(label_prefix + loop->name, join_tuples(after_later_passes(loop)));
        });
        s = refuse_graphs_with_own_buffers(s);
        s = inject_gpu_offload(s, *target);
    }
    s = LaunchByRuntime(*target, launch_bounds).mutate(s);
    refuse_stray_instructions(s);
    return add_prologues(s);
}

}  // namespace spillway::lowering
