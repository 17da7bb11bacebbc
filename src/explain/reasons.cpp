#include "explain/steps.h"

#include <algorithm>

namespace spillway::explaining {
namespace {

using namespace lowering;

std::string why_it_spills(const VersionPlan &plan, const FuncPlan &func, const LaunchPlan &launch) {
    int64_t bytes = 0;  // of all the elements of a Tuple
    for (const FuncPlan &other : launch.funcs) {
        const bool is_live_with_it = other.first_step <= func.last_step && func.first_step <= other.last_step;
        bytes += other.func == func.func && is_live_with_it ? other.bytes : 0;
    }
    if (bytes > launch.shared_limit) {
        return "spilled: larger than shared memory";
    }
    if (launch.shared_bytes + bytes <= launch.shared_limit) {
        return "spilled: no compiled version keeps it and fits";
    }
    const auto later = std::find(plan.spill_order.begin(), plan.spill_order.end(), func.func);
    const bool makes_way = std::any_of(launch.funcs.begin(), launch.funcs.end(), [&](const FuncPlan &other) {
        return other.space == FuncPlan::Space::Shared && std::count(later, plan.spill_order.end(), other.func) != 0;
    });
    return makes_way ? "spilled: few accesses per byte" : "spilled: too large beside the others";
}

std::string reason_by_rule(const LaunchRecord &record, size_t id, const FuncPlan &func, const LaunchPlan &launch) {
    const Allocation &allocation = record.allocations[id];
    const Mark &mark = allocation.mark;
    switch (record.plan.rules[id]) {
    case Rule::AskedForPool:
        return mark.insists_on_pool || allocation.func.empty() ? "scheduled in Global"
               : mark.is_adopted                               ? "scheduled in Heap, and adopted"
                                                               : "stored outside a parallel loop that computes it";
    case Rule::AskedForShared:
        return "scheduled in GPUShared";
    case Rule::SpillIsOff:
        return "automatic spill is off";
    case Rule::ThreadScratch:
        return allocation.declared.value.defined() && is_const(allocation.declared.value)
                   ? "too large for a thread's private memory"
                   : "of run-time size";
    case Rule::Atomic:
        return "OpenCL can't do this atomic in shared memory";
    case Rule::StockShared:
    case Rule::StockHeap:
        return "where Halide puts it: there is no pool for this API";
    case Rule::WhileItFits:
        break;
    }
    return std::string(is_private(mark.requested) ? "not private, since threads may share it; " : "") +
           (func.space == FuncPlan::Space::Shared ? "fits" : why_it_spills(record.plan, func, launch));
}

}  // namespace

std::string reason_for(const LaunchRecord &record, size_t id, const FuncPlan &func, const LaunchPlan &launch) {
    return reason_by_rule(record, id, func, launch) +
           (record.allocations[id].mark.is_window_stopped ? "; not sliding, which Halide can get wrong here" : "");
}

}  // namespace spillway::explaining
