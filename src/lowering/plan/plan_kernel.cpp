#include "lowering/plan/plan_kernel.h"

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

}  // namespace

LaunchRecord plan_kernel(const Kernel &kernel, const Context &host, const Options &options) {
    Estimator estimator(host);
    LaunchRecord record;
    record.api = kernel.api;
    record.host = host;
    record.allocations = kernel.allocations;
    record.registers = kernel.registers;
    record.plan = plan_versions(kernel, options, estimator);
    for (const Version &version : record.plan.versions) {
        const Layout layout =
            lay_out(version, kernel.allocations, counts_of(kernel.allocations), kernel.thread_count(), record.bindings);
        LeaseRequest request;
        request.launch = kernel.name;
        request.funcs = list_names(funcs_in(Space::Pool, version, kernel.allocations));
        request.blocks = kernel.block_count();
        request.threads = kernel.thread_count();
        request.shared_bytes = layout.shared_bytes;
        request.slot_bytes = layout.slot_bytes;
        request.index_limit = index_limit(version, kernel.allocations);
        request.max_slots = options.max_slots;
        request.budget = options.max_pool_bytes;
        request.version = static_cast<int>(record.layouts.size());
        record.layouts.push_back(layout);
        record.requests.push_back(request);
    }
    return record;
}

}  // namespace spillway::lowering
