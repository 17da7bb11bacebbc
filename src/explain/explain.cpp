// Evaluates what the pass decided, as the generated code would, with estimates for its arguments.

#include <algorithm>

#include "lowering/pass.h"
#include "lowering/size/sizes.h"
#include "runtime/shared_memory.h"
#include "runtime/threads.h"

namespace spillway {
namespace {

using namespace lowering;

std::string reason_for(Rule rule, Space space, const Mark &mark) {
    switch (rule) {
    case Rule::AskedForPool:
        return "scheduled in Global";
    case Rule::AskedForShared:
        return "scheduled in GPUShared";
    case Rule::SpillIsOff:
        return "automatic spill is off";
    case Rule::ThreadScratch:
        return "too large for registers, or of run-time size";
    case Rule::Atomic:
        return "OpenCL can't do this atomic in shared memory";
    case Rule::StockShared:
    case Rule::StockHeap:
        return "where Halide puts it: there is no pool for this API";
    case Rule::WhileItFits:
        break;
    }
    return std::string(is_private(mark.requested) ? "not private, since threads may share it; " : "") +
           (space == Space::Shared ? "fits" : "spilled: few accesses per byte");
}

void note_shared_space(std::vector<FuncPlan> &funcs) {
    for (FuncPlan &func : funcs) {
        std::set<std::string> others;
        for (const FuncPlan &other : funcs) {
            if (other.func != func.func && other.arena == func.arena && other.offset < func.offset + func.bytes &&
                func.offset < other.offset + other.bytes) {
                others.insert(other.func);
            }
        }
        func.shares_with.assign(others.begin(), others.end());
    }
}

class LaunchExplainer {
public:
    LaunchExplainer(const LaunchRecord &launch, const Device &machine, const Options &chosen)
        : record(launch), device(machine), options(chosen), numbers(launch.host, Estimator::Fallback::CurrentValues) {}

    /** False if the estimates select another specialization. */
    bool is_launched() {
        for (const Enclosure *at = record.host.get(); at != nullptr; at = at->outer.get()) {
            if (at->kind == Enclosure::Kind::Guard && numbers.evaluate(at->value) == 0) {
                return false;
            }
        }
        return true;
    }

    LaunchPlan explain() {
        const LeaseRequest &any = record.variants.front().request;
        plan.name = any.launch;
        plan.api = record.api;
        plan.blocks = number(any.blocks);
        const bool threads_fit = choose_threads();
        define_sizes();
        const Variant &variant = choose_version(threads_fit);
        count_slots(variant.request);
        describe_funcs(record.plan.versions[variant.version], variant.layout);
        for (const auto &[func, reason] : record.left_to_halide) {
            plan.left_to_halide.push_back({func, reason});
        }
        plan.heap_bytes = is_host() ? plan.slot_bytes * std::min(plan.blocks, limits().compute_units)
                                    : heap_block_bytes() * plan.blocks;
        if (!numbers.guesses().empty()) {
            refuse("explain needs the size or the value of " + list_names(numbers.guesses()) +
                   ". Give it with set_estimate or set_estimates.");
        }
        return plan;
    }

private:
    bool is_host() const {
        return record.api == DeviceAPI::Host;
    }

    int64_t number(const Expr &e) {
        const std::optional<int64_t> value = numbers.evaluate(e);
        plan.is_measured = plan.is_measured || !value;
        return value.value_or(0);
    }

    runtime::Limits limits() const {
        if (is_host()) {
            return runtime::host_limits(device.host_threads);
        }
        runtime::Limits gpu;
        gpu.compute_units = device.compute_units;
        gpu.threads_per_unit = device.threads_per_unit;
        gpu.shared_per_unit = device.shared_per_unit;
        gpu.shared_per_block = device.shared_per_block;
        if (record.api == DeviceAPI::CUDA && device.shared_per_block >= runtime::cuda_shared_limit) {
            gpu.large_shared_per_block = std::min(device.large_shared_per_block, device.shared_per_unit);
        }
        gpu.spare_shared =
            record.api == DeviceAPI::OpenCL && device.threads_per_unit > 0 ? runtime::opencl_spare_shared : 0;
        gpu.cache_bytes = device.cache_bytes;
        gpu.max_allocation = device.max_allocation;
        gpu.max_threads = device.max_threads;
        std::copy(device.max_thread_extents.begin(), device.max_thread_extents.end(), gpu.max_thread_extents.begin());
        return gpu;
    }

    /** Returns whether a variant that does not stride can run. */
    bool choose_threads() {
        const ThreadPlan &threads = record.threads;
        runtime::ThreadRequest request;
        std::transform(threads.asked.begin(), threads.asked.end(), request.asked.begin(),
                       [&](const Expr &e) { return number(e); });
        request.max_threads = has_driver(record.api) ? options.max_threads : 0;
        request.has_lanes = threads.has_lanes ? 1 : 0;
        plan.threads_asked = runtime::count_of(request.asked);
        const runtime::Threads used =
            is_host() || plan.threads_asked <= 0 ? request.asked : runtime::fit_threads(limits(), request);
        for (size_t d = 0; d < used.size(); d++) {
            if (threads.may_stride(d)) {
                numbers.define(threads.used.at(d).as<Variable>()->name, static_cast<int>(used.at(d)));
            }
        }
        const bool fits = used == request.asked;
        if (!fits && threads.fit == Fit::Always) {
            plan.problem = has_driver(record.api)
                               ? "the device allows so few threads that Options::max_threads has to say so"
                               : "a block has more threads than the device allows";
        }
        return fits || threads.fit == Fit::Always;
    }

    void define_sizes() {
        for (const Allocation &allocation : record.allocations) {
            const Size &size = allocation.size;
            if (!size.probes.empty()) {
                plan.is_measured =
                    plan.is_measured || !size.bound.defined() || number(is_close(size.bound, size.at_least)) == 0;
                numbers.define(size.count.as<Variable>()->name, size.bound.defined() ? size.bound : size.at_least);
            }
        }
        for (const auto &[name, value] : record.bindings.lets()) {
            const Call *call = value.as<Call>();
            const bool asks_runtime = call != nullptr && call->name == "spillway_nested_slots";
            numbers.define(name, asks_runtime ? spillway_nested_slots(static_cast<int>(plan.blocks),
                                                                      device.host_threads, options.max_slots)
                                              : value);
        }
    }

    const Variant &choose_version(bool threads_fit) {
        const std::vector<Variant> &variants = record.variants;
        plan.versions = static_cast<int>(record.plan.versions.size());
        const LeaseRequest &last = variants.back().request;
        plan.shared_limit =
            is_host() ? 0
                      : runtime::shared_limit(limits(), plan.blocks, number(last.threads), number(last.shared_bytes));
        if (options.shared_limit > 0 && has_driver(record.api)) {
            plan.shared_limit =
                std::min(plan.shared_limit, number(max(record.stock_shared_bytes, options.shared_limit)));
        }
        const Variant &chosen = *std::find_if(variants.begin(), variants.end() - 1, [&](const Variant &variant) {
            return (threads_fit || variant.strides) && number(variant.request.shared_bytes) <= plan.shared_limit;
        });
        plan.version = static_cast<int>(chosen.version);
        plan.shared_bytes = number(chosen.request.shared_bytes);
        if (plan.shared_bytes > plan.shared_limit) {
            plan.problem = "what must stay in shared memory does not fit";
        } else {
            plan.is_large_shared = plan.shared_bytes > limits().shared_per_block;
        }
        return chosen;
    }

    void count_slots(const LeaseRequest &wanted) {
        runtime::Request request;
        request.blocks = plan.blocks;
        request.threads = plan.threads = is_host() ? 1 : number(wanted.threads);
        request.shared_bytes = plan.shared_bytes;
        plan.resident_blocks = runtime::resident_blocks(limits(), plan.threads, plan.shared_bytes);
        request.slot_bytes = plan.slot_bytes = number(wanted.slot_bytes);
        request.index_limit = number(wanted.index_limit);
        request.max_slots = wanted.max_slots;
        request.budget = wanted.budget;
        request.shares = number(wanted.shares);
        if (request.slot_bytes > 0 && request.blocks > 0) {
            plan.slots = runtime::choose_slots(limits(), request);
            plan.pool_bytes = plan.slots * plan.slot_bytes;
            if (plan.slots == 0) {
                plan.problem = "one slot is over the budget, or over what the device can allocate";
            }
        }
    }

    void describe_funcs(const Version &version, const Layout &layout) {
        for (size_t a = 0; a < version.arenas.size(); a++) {
            const Arena &arena = version.arenas[a];
            for (size_t m = 0; m < arena.members.size(); m++) {
                const size_t id = arena.members[m].id;
                const Allocation &allocation = record.allocations[id];
                FuncPlan func;
                func.func = allocation.func.empty() ? "(a nested loop's slots)" : allocation.func;
                func.space = arena.space == Space::Shared ? FuncPlan::Space::Shared : FuncPlan::Space::Pool;
                func.reason = reason_for(record.plan.rules[id], arena.space, allocation.mark);
                func.owner = is_host()                     ? FuncPlan::Owner::Task
                             : arena.level == Level::Block ? FuncPlan::Owner::Block
                                                           : FuncPlan::Owner::Thread;
                func.bytes = number(layout.arenas[a].slices[m].bytes);
                func.arena = static_cast<int>(a);
                func.offset = number(layout.arenas[a].slices[m].offset);
                func.first_step = allocation.lifetime.first;
                func.last_step = allocation.lifetime.last;
                func.interleave = arena.chunk;
                plan.funcs.push_back(func);
            }
        }
        note_shared_space(plan.funcs);
        std::stable_sort(plan.funcs.begin(), plan.funcs.end(), [](const FuncPlan &a, const FuncPlan &b) {
            return std::tie(a.owner, a.first_step) < std::tie(b.owner, b.first_step);
        });
        for (const auto &[name, bytes] : record.registers) {
            FuncPlan func;
            func.func = name;
            func.space = FuncPlan::Space::Registers;
            func.reason = "small, and of fixed size";
            func.owner = FuncPlan::Owner::Thread;
            func.bytes = bytes;
            func.arena = -1;
            plan.funcs.push_back(func);
        }
    }

    /** Heap too reuses a block's space from one barrier to the next. */
    int64_t heap_block_bytes() {
        int64_t most = 0;
        int64_t of_threads = 0;
        for (const FuncPlan &func : plan.funcs) {
            if (func.owner == FuncPlan::Owner::Thread && func.space != FuncPlan::Space::Registers) {
                of_threads += func.bytes * plan.threads_asked;
            }
            int64_t live = 0;
            for (const FuncPlan &other : plan.funcs) {
                const bool is_live = other.first_step <= func.first_step && func.first_step <= other.last_step;
                live += other.owner == FuncPlan::Owner::Block && is_live ? other.bytes : 0;
            }
            most = std::max(most, live);
        }
        return most + of_threads + number(record.stock_shared_bytes);
    }

    const LaunchRecord &record;
    const Device &device;
    const Options &options;
    Estimator numbers;
    LaunchPlan plan;
};

/** `fresh` has the Funcs that `pass` was made for, and no pass of its own. */
MemoryPlan explain_enabled(const Pass &pass, Pipeline fresh, const Target &target, const Device &device) {
    if (device.compute_units < 1 || device.threads_per_unit < 0 || device.shared_per_block < 0 ||
        device.host_threads < 0 || device.max_threads < 1 ||
        *std::min_element(device.max_thread_extents.begin(), device.max_thread_extents.end()) < 1) {
        refuse("a spillway::Device needs at least one compute unit and one thread, and no negative limit.");
    }
    std::vector<LaunchRecord> records;
    Pass recording(pass.marks, pass.options, &records);
    fresh.add_custom_lowering_pass(&recording, nullptr);
    fresh.compile_to_module(fresh.infer_arguments(), "explained", target);

    MemoryPlan plan;
    for (const LaunchRecord &record : records) {
        LaunchExplainer explainer(record, device, pass.options);
        if (explainer.is_launched()) {
            plan.launches.push_back(explainer.explain());
        }
    }
    return plan;
}

template<typename Handle>
const Pass &enabled_pass(Handle &handle) {
    if (!handle.defined() || find_pass(handle.custom_lowering_passes()) == nullptr) {
        enable(handle);
    }
    return *find_pass(handle.custom_lowering_passes());
}

}  // namespace

MemoryPlan explain(const Halide::Func &output, const Halide::Target &target, const Device &device) {
    Func handle = output;
    const Pass &pass = enabled_pass(handle);
    return explain_enabled(pass, Pipeline(handle), target, device);
}

MemoryPlan explain(const Halide::Pipeline &pipeline, const Halide::Target &target, const Device &device) {
    Pipeline handle = pipeline;
    const Pass &pass = enabled_pass(handle);
    return explain_enabled(pass, Pipeline(handle.outputs(), handle.requirements()), target, device);
}

}  // namespace spillway
