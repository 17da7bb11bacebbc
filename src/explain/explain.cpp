#include <algorithm>

#include "explain/steps.h"
#include "lowering/pass.h"
#include "lowering/prepare/trial.h"
#include "lowering/size/estimates.h"
#include "runtime/slots.h"

namespace spillway {
namespace {

using namespace lowering;
using namespace explaining;

constexpr int64_t unknown = MemoryPlan::unknown;

/** Pools stay cached, so the largest on the host and the largest on the device are held throughout. */
int64_t peak_with_pools(const Peak &halides, const std::vector<LaunchPlan> &launches) {
    std::map<DeviceAPI, int64_t> pools;
    for (const LaunchPlan &launch : launches) {
        if (launch.pool_bytes == unknown || halides.bytes == unknown) {
            return unknown;
        }
        pools[launch.api] = std::max(pools[launch.api], launch.pool_bytes);
    }
    int64_t peak = halides.bytes;
    for (const auto &[api, bytes] : pools) {
        peak += bytes;
    }
    return peak;
}

int64_t peak_in_heap(const Peak &halides, const std::vector<LaunchPlan> &launches) {
    int64_t peak = halides.bytes;
    for (const LaunchPlan &launch : launches) {
        if (launch.heap_bytes == unknown || peak == unknown) {
            return unknown;
        }
        const auto beside = halides.during.find(launch.name);
        peak = std::max(peak, launch.heap_bytes + (beside != halides.during.end() ? beside->second : 0));
    }
    return peak;
}

void add_peaks(MemoryPlan &plan, const PoolPass &pass, const Stmt &before_pass, const Device &device) {
    const int64_t threads = runtime::host_limits(device.host_threads).compute_units;
    const Peak halides = peak_of(before_pass, pass.marks, threads);
    std::set<std::string> fused;
    std::set<std::string> missing = halides.missing;
    for (const LaunchPlan &launch : plan.launches) {
        missing.insert(launch.missing.begin(), launch.missing.end());
        for (const FuncPlan &func : launch.funcs) {
            if (func.space != FuncPlan::Space::Registers) {
                fused.insert(func.func);
            }
        }
    }
    plan.peak_bytes = peak_with_pools(halides, plan.launches);
    plan.peak_bytes_in_heap = peak_in_heap(halides, plan.launches);
    const Stmt unfused = plan.peak_bytes == unknown ? Stmt() : lower_at_root(pass.originals, fused);
    const Peak at_root = unfused.defined() ? peak_of(unfused, {}, threads) : Peak{unknown, {}, {}};
    plan.peak_bytes_at_root = at_root.bytes;
    missing.insert(at_root.missing.begin(), at_root.missing.end());
    plan.missing.assign(missing.begin(), missing.end());
}

/** Halide has taken their allocations out of the kernel by the time that our pass sees it. */
void list_the_rest(const LaunchRecord &record, const Environment &funcs, LaunchPlan &launch) {
    for (const std::string &name : record.computed) {
        const auto is_placed = [&](const auto &each) { return each.func == name; };
        if (record.registers.count(name) == 0 && record.left_to_halide.count(name) == 0 && funcs.count(name) != 0 &&
            std::none_of(record.allocations.begin(), record.allocations.end(), is_placed) &&
            std::none_of(record.accumulators.begin(), record.accumulators.end(), is_placed)) {
            const bool is_in_heap = funcs.at(name).schedule().memory_type() == Halide::MemoryType::Heap;
            launch.left_to_halide.push_back({name, is_in_heap ? "it is in Heap" : "it is stored outside the kernel"});
        }
    }
}

/** Spares Halide the compiling of kernels that will not run. */
class Discard : public IRMutator {
public:
    using IRMutator::mutate;
    Stmt mutate(const Stmt & /*pipeline*/) override {
        return Evaluate::make(0);
    }
};

/** `fresh` has the Funcs that `pass` was made for, and no pass of its own. */
MemoryPlan explain_enabled(const PoolPass &pass, Pipeline fresh, const Target &target, const Device &device) {
    if (device.compute_units < 1 || device.threads_per_unit < 0 || device.shared_per_block < 0 ||
        device.host_threads < 0 || device.max_threads < 1 ||
        *std::min_element(device.max_thread_extents.begin(), device.max_thread_extents.end()) < 1) {
        refuse("a spillway::Device needs at least one compute unit and one thread, and no negative limit.");
    }
    std::vector<LaunchRecord> records;
    PoolPass recording(pass.marks, pass.options, {}, &records);
    Snapshot before_pass;
    fresh.add_custom_lowering_pass(&before_pass, nullptr);
    fresh.add_custom_lowering_pass(&recording, nullptr);
    Discard discard;
    fresh.add_custom_lowering_pass(&discard, nullptr);
    fresh.compile_to_module(fresh.infer_arguments(), "explained", target);

    std::vector<Function> outputs;
    for (const Func &output : fresh.outputs()) {
        outputs.push_back(output.function());
    }
    const Environment funcs = build_environment(outputs);
    MemoryPlan plan;
    bool is_bounded = true;
    for (const LaunchRecord &record : records) {
        if (Estimator(record.host, Estimator::Fallback::CurrentValues).may_reach(record.host)) {
            plan.launches.push_back(explain_launch(record, device));
            list_the_rest(record, funcs, plan.launches.back());
            is_bounded = is_bounded && std::all_of(record.allocations.begin(), record.allocations.end(),
                                                   [](const Allocation &each) { return each.size.bound.defined(); });
        }
    }
    add_peaks(plan, pass, before_pass.pipeline, device);
    if (!is_bounded) {
        plan.peak_bytes = plan.peak_bytes_in_heap = unknown;
    }
    return plan;
}

template<typename Handle>
const PoolPass &enabled_pass(Handle &handle) {
    if (!handle.defined() || find_pass(handle.custom_lowering_passes()) == nullptr) {
        enable(handle);
    }
    return *find_pass(handle.custom_lowering_passes());
}

}  // namespace

MemoryPlan explain(const Halide::Func &output, const Halide::Target &target, const Device &device) {
    Func handle = output;
    const PoolPass &pass = enabled_pass(handle);
    return explain_enabled(pass, Pipeline(handle), target, device);
}

MemoryPlan explain(const Halide::Pipeline &pipeline, const Halide::Target &target, const Device &device) {
    Pipeline handle = pipeline;
    const PoolPass &pass = enabled_pass(handle);
    return explain_enabled(pass, Pipeline(handle.outputs(), handle.requirements()), target, device);
}

}  // namespace spillway
