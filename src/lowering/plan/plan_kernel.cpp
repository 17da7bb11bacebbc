#include "lowering/plan/plan.h"

namespace spillway::lowering {
namespace {

/** Kernels index in 32 bits, in elements of each allocation's own type. */
int64_t index_limit(const Version &version, const std::vector<Allocation> &allocations) {
    int64_t limit = INT64_MAX;
    for (const Arena &arena : version.arenas) {
        for (const Packed &member : arena.members) {
            if (arena.space == Space::Pool) {
                limit = std::min(limit, int64_t{INT32_MAX} * allocations[member.id].type.bytes());
            }
        }
    }
    return limit;
}

Variant plan_variant(const Kernel &kernel, const Options &options, size_t index, bool strides, LaunchRecord &record) {
    const ThreadPlan &plan = record.threads;
    const Expr threads =
        strides ? simplify(plan.striding * (plan.has_lanes ? plan.asked[0] : 1)) : kernel.thread_count();
    const Version &version = record.plan.versions[index];
    const SliceLayout layout = lay_out(version, kernel.allocations, counts_of(kernel.allocations), threads,
                                       record.bindings, record.stock_shared_bytes);
    LeaseRequest request;
    request.launch = kernel.name;
    request.funcs = list_names(funcs_in(Space::Pool, version, kernel.allocations));
    request.blocks = kernel.block_count();
    request.threads = threads;
    request.shared_bytes = layout.shared_bytes;
    request.slot_bytes = layout.slot_bytes;
    request.index_limit = int64(index_limit(version, kernel.allocations));
    // Without a driver of ours, every block has a slice, as in Heap.
    request.max_slots = has_driver(kernel.api) ? options.max_slots : INT32_MAX;
    request.budget = has_driver(kernel.api) ? options.max_pool_bytes : 0;
    request.version = static_cast<int>(index);
    return {index, layout, request, strides};
}

}  // namespace

LaunchRecord plan_kernel(const Kernel &kernel, const Context &host, const LaunchOptions &options) {
    LaunchRecord record;
    record.api = kernel.api;
    record.options = options;
    record.host = host;
    record.allocations = kernel.allocations;
    record.accumulators = kernel.accumulators;
    record.computed = kernel.computed;
    record.registers = kernel.registers;
    record.left_to_halide = kernel.left_to_halide;
    record.stock_shared_bytes = kernel.stock_shared_bytes();
    record.threads = plan_fit(kernel, host, options);
    Estimator estimator(host);
    record.plan = plan_versions(kernel, options, estimator);
    plan_striding(record.threads, kernel, record.plan.likely_shared);

    for (const bool strides : {false, true}) {
        if (record.threads.fit == (strides ? Fit::Always : Fit::Never)) {
            continue;
        }
        for (size_t index = 0; index < record.plan.versions.size(); index++) {
            record.variants.push_back(plan_variant(kernel, options, index, strides, record));
        }
    }
    return record;
}

}  // namespace spillway::lowering
