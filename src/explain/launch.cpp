#include "explain/steps.h"

#include <algorithm>

#include "lowering/size/sizes.h"
#include "runtime/shared_memory.h"
#include "runtime/threads.h"

namespace spillway::explaining {
namespace {

using namespace lowering;

/** How long the rows of ragged Funcs are taken to be. */
enum class FuncRows { Longest, Bound };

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
    LaunchExplainer(const LaunchRecord &launch, const Device &machine, FuncRows taken)
        : record(launch), device(machine), options(launch.options), rows(taken),
          numbers(launch.host, Estimator::Fallback::CurrentValues) {}

    LaunchPlan explain() {
        const LeaseRequest &any = record.variants.front().request;
        plan.name = any.launch;
        plan.api = record.api;
        count_blocks(any.blocks);
        define_lengths();
        define_sizes();
        find_tuning();
        const bool threads_fit = choose_threads();
        const Variant &variant = choose_version(threads_fit);
        count_slots(variant.request);
        describe_funcs(record.plan.versions[variant.version], variant.layout);
        describe_registers(variant);
        for (const auto &[func, reason] : record.left_to_halide) {
            plan.left_to_halide.push_back({func, reason});
        }
        plan.heap_bytes = is_host() ? plan.slot_bytes * std::min(blocks, limits().compute_units)
                          : plan.blocks == MemoryPlan::unknown ? MemoryPlan::unknown
                                                               : heap_block_bytes() * blocks;
        plan.missing.assign(missing.begin(), missing.end());
        return lacks_a_size ? without_figures() : plan;
    }

private:
    bool is_host() const {
        return record.api == DeviceAPI::Host;
    }

    int64_t number(const Expr &e) {
        const std::optional<int64_t> value = numbers.evaluate(e);
        if (!value && !numbers.missing().empty()) {
            lacks_a_size = true;
            missing.insert(numbers.missing().begin(), numbers.missing().end());
        }
        plan.is_measured = plan.is_measured || !value;
        return value.value_or(0);
    }

    /** A pool is bounded, so much of a plan holds without their number. */
    void count_blocks(const Expr &count) {
        Estimator own(record.host, Estimator::Fallback::CurrentValues);
        plan.blocks = own.evaluate(count).value_or(MemoryPlan::unknown);
        blocks = plan.blocks == MemoryPlan::unknown ? INT32_MAX : plan.blocks;
        if (plan.blocks == MemoryPlan::unknown) {
            missing = own.missing();
        }
    }

    LaunchPlan without_figures() const {
        LaunchPlan bare;
        bare.name = plan.name;
        bare.api = plan.api;
        bare.blocks = plan.blocks;
        bare.versions = plan.versions;
        bare.left_to_halide = plan.left_to_halide;
        bare.missing = plan.missing;
        bare.threads = bare.threads_asked = bare.resident_blocks = bare.shared_bytes = bare.shared_limit =
            MemoryPlan::unknown;
        bare.slots = bare.slot_bytes = bare.pool_bytes = bare.heap_bytes = bare.version = MemoryPlan::unknown;
        return bare;
    }

    void define_lengths() {
        Estimator own(record.host, Estimator::Fallback::CurrentValues);
        const bool are_measured = rows == FuncRows::Longest && own.evaluate(record.lengths.are_wanted) != 0;
        for (const Length &length : record.lengths.to_measure) {
            std::optional<int64_t> longest;
            if (are_measured) {
                longest = length.estimate.defined() ? own.evaluate(length.estimate) : own.largest(length.size.probes);
                plan.is_measured = plan.is_measured || !longest;
                notes[length.func] = !longest ? "its longest row is measured at run time; set_estimate can say how long"
                                              : "its longest row has " + std::to_string(*longest) + " elements";
            }
            numbers.redefine(length.size.count.as<Variable>()->name, longest ? int64(*longest) : length.size.bound);
        }
    }

    std::string raggedness_of(const Allocation &allocation) const {
        const Raggedness &ragged = allocation.mark.ragged;
        const auto note = notes.find(allocation.func);
        return note != notes.end()       ? note->second
               : ragged.is_shortened     ? "its rows are computed to their lengths, but stored to their bound"
               : ragged.obstacle.empty() ? ""
                                         : "it keeps its bound, since " + ragged.obstacle;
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

    void find_tuning() {
        const std::string &name = is_host() ? device.host_name : device.name;
        for (const TunedLaunch &each : record.has_choices() ? current_tuning().launches : std::vector<TunedLaunch>()) {
            if (plan.tuned.empty() && each.covers(name, record.fingerprint, blocks, number(record.block_bytes()))) {
                tuned = each;
                plan.tuned = each.choices();
            }
        }
    }

    /** Returns whether a variant that does not stride can run. */
    bool choose_threads() {
        const ThreadPlan &threads = record.threads;
        runtime::ThreadRequest request;
        std::transform(threads.asked.begin(), threads.asked.end(), request.asked.begin(),
                       [&](const Expr &e) { return number(e); });
        request.max_threads = threads.max_threads;
        request.has_lanes = threads.has_lanes ? 1 : 0;
        request.must_stride = threads.fit == Fit::Never ? 1 : 0;
        request.points = std::max<int64_t>(number(threads.points), 1);
        request.preferred = threads.preferred;
        request.most = threads.most;
        plan.threads_asked = runtime::count_of(request.asked);
        const int64_t striding =
            is_host() || plan.threads_asked <= 0 ? 0 : runtime::striding_threads(limits(), request, tuned.threads);
        numbers.define(threads.chosen, static_cast<int>(striding));
        const bool fits = striding == 0;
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
            numbers.define(name, asks_runtime ? spillway_nested_slots(static_cast<int>(blocks), device.host_threads,
                                                                      options.max_slots)
                                              : value);
        }
    }

    const Variant &choose_version(bool threads_fit) {
        const std::vector<Variant> &variants = record.variants;
        plan.versions = static_cast<int>(record.plan.versions.size());
        const LeaseRequest &last = variants.back().request;
        const int64_t own = options.has_own_shared_limit ? options.shared_limit : 0;
        const int64_t wanted = tuned.shared_limit > 0 ? tuned.shared_limit : own;
        plan.shared_limit = is_host() ? 0
                                      : runtime::shared_limit(limits(), blocks, number(last.threads),
                                                              number(last.shared_bytes), wanted);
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
        runtime::PoolRequest request;
        request.blocks = blocks;
        request.threads = plan.threads = is_host() ? 1 : number(wanted.threads);
        request.shared_bytes = plan.shared_bytes;
        plan.resident_blocks = runtime::resident_blocks(limits(), plan.threads, plan.shared_bytes);
        request.slot_bytes = plan.slot_bytes = number(wanted.slot_bytes);
        request.index_limit = number(wanted.index_limit);
        request.max_slots = runtime::slots_within(tuned.slots, wanted.max_slots);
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

    void describe_funcs(const Version &version, const SliceLayout &layout) {
        std::vector<size_t> ids;
        for (size_t a = 0; a < version.arenas.size(); a++) {
            const Arena &arena = version.arenas[a];
            for (size_t m = 0; m < arena.members.size(); m++) {
                const size_t id = arena.members[m].id;
                const Allocation &allocation = record.allocations[id];
                FuncPlan func;
                func.func = allocation.func.empty() ? "(a nested loop's slots)" : allocation.func;
                func.space = arena.space == Space::Shared ? FuncPlan::Space::Shared : FuncPlan::Space::Pool;
                func.owner = is_host()                     ? FuncPlan::Owner::Task
                             : arena.level == Level::Block ? FuncPlan::Owner::Block
                                                           : FuncPlan::Owner::Thread;
                func.bytes = number(layout.arenas[a].slices[m].bytes);
                func.arena = static_cast<int>(a);
                func.offset = number(layout.arenas[a].slices[m].offset);
                func.first_step = allocation.lifetime.first;
                func.last_step = allocation.lifetime.last;
                func.interleave = arena.chunk;
                func.raggedness = raggedness_of(allocation);
                plan.funcs.push_back(func);
                ids.push_back(id);
            }
        }
        for (size_t i = 0; i < ids.size(); i++) {
            plan.funcs[i].reason = reason_for(record, ids[i], plan.funcs[i], plan);
        }
        note_shared_space(plan.funcs);
        std::stable_sort(plan.funcs.begin(), plan.funcs.end(), [](const FuncPlan &a, const FuncPlan &b) {
            return std::tie(a.owner, a.first_step) < std::tie(b.owner, b.first_step);
        });
    }

    void describe_registers(const Variant &variant) {
        const auto add = [&](const std::string &name, int64_t bytes, const char *reason) {
            FuncPlan &func = plan.funcs.emplace_back();
            func.func = name;
            func.space = FuncPlan::Space::Registers;
            func.reason = reason;
            func.owner = FuncPlan::Owner::Thread;
            func.bytes = bytes;
            func.arena = -1;
        };
        for (const auto &[name, bytes] : record.registers) {
            add(name, bytes, "of fixed size; in local memory if registers can't hold it");
        }
        for (const Accumulator &each : record.accumulators) {
            const int64_t passes = variant.strides ? passes_over(each, record.threads) : 1;
            add(each.func, passes * each.elements * each.type.bytes(), "each thread touches only its own elements");
        }
    }

    /** The most bytes that one owner of this kind has live at once. */
    int64_t peak_of(FuncPlan::Owner owner) const {
        int64_t most = 0;
        for (const FuncPlan &func : plan.funcs) {
            int64_t live = 0;
            for (const FuncPlan &other : plan.funcs) {
                const bool is_live = other.first_step <= func.first_step && func.first_step <= other.last_step;
                live += other.owner == owner && other.space != FuncPlan::Space::Registers && is_live ? other.bytes : 0;
            }
            most = std::max(most, live);
        }
        return most;
    }

    /** Heap too reuses space. */
    int64_t heap_block_bytes() {
        return peak_of(FuncPlan::Owner::Block) + peak_of(FuncPlan::Owner::Thread) * plan.threads_asked +
               number(record.stock_shared_bytes);
    }

    const LaunchRecord &record;
    const Device &device;
    const LaunchOptions &options;
    const FuncRows rows;
    Estimator numbers;
    int64_t blocks = 0;  // the most that there can be, if the plan's are unknown
    std::set<std::string> missing;
    bool lacks_a_size = false;
    std::map<std::string, std::string> notes;  // on the Funcs whose rows are measured
    TunedLaunch tuned;
    LaunchPlan plan;
};

}  // namespace

LaunchPlan explain_launch(const LaunchRecord &record, const Device &device) {
    LaunchPlan plan = LaunchExplainer(record, device, FuncRows::Longest).explain();
    if (!record.lengths.to_measure.empty()) {
        plan.heap_bytes = LaunchExplainer(record, device, FuncRows::Bound).explain().heap_bytes;
    }
    return plan;
}

}  // namespace spillway::explaining
