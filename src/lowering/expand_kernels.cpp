#include "lowering/expand_kernels.h"

#include <sstream>

#include "lowering/emit/empty_buffers.h"
#include "lowering/emit/grid.h"
#include "lowering/emit/measure.h"
#include "lowering/size/sizes.h"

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

LaunchRecord plan_launch(const Kernel &kernel, const Context &host, const Options &options, Estimator &estimator) {
    LaunchRecord record;
    record.api = kernel.api;
    record.host = host;
    record.allocations = kernel.allocations;
    record.registers = kernel.registers;
    record.plan = plan_kernel(kernel, options, estimator);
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

Stmt launch_version(const Kernel &kernel, const LaunchRecord &record, size_t index, const Lease &lease) {
    const Layout &layout = record.layouts[index];
    const std::string slot = block_loop_name(kernel.name + ".slot");
    const Rebased rebased =
        rebase(kernel, record.plan.versions[index], layout, Variable::make(Int(32), slot), lease.slots());
    const Stmt launch = rebased.pool_buffers.empty() ? on_own_grid(kernel, rebased, layout.shared_bytes)
                                                     : on_virtual_blocks(kernel, rebased, layout.shared_bytes, slot,
                                                                         lease.slots(), lease.memory());
    return lease.acquire(record.requests[index], rebased.arguments.wrap(launch));
}

/** The last version holds in shared memory only what may not be moved. */
Stmt check_last_version_fits(const Kernel &kernel, const LaunchRecord &record, const Expr &limit,
                             const Options &options) {
    const Version &version = record.plan.versions.back();
    const Layout &layout = record.layouts.back();
    std::vector<Expr> message = {"kernel " + kernel.name + " needs ", layout.shared_bytes,
                                 std::string(" bytes of shared memory for")};
    for (size_t a = 0; a < version.arenas.size(); a++) {
        const Arena &arena = version.arenas[a];
        for (size_t m = 0; m < arena.members.size() && arena.space == Space::Shared; m++) {
            const Expr owners = arena.level == Level::Thread ? kernel.thread_count() : 1;
            message.insert(message.end(), {" " + kernel.allocations[arena.members[m].id].func + " (",
                                           layout.arenas[a].slices[m].bytes * int64(owners), std::string(" bytes),")});
        }
    }
    const std::string remedy = options.automatic_spill ? "remove their store_in(GPUShared) so that they can spill"
                                                       : "turn Options::automatic_spill on";
    message.insert(message.end(),
                   {std::string(" but the limit is "), limit,
                    ". Store some of them in spillway::MemoryType::Global, " + remedy + ", or use smaller tiles."});
    return fail_unless(layout.shared_bytes <= limit, halide_error_code_buffer_allocation_too_large, message);
}

Stmt launch_first_that_fits(const Kernel &kernel, const LaunchRecord &record, const Options &options) {
    const Lease lease(kernel.api);
    const std::string limit_name = fresh_name("shared_limit");
    const Expr limit = Variable::make(Int(64), limit_name);

    size_t index = record.layouts.size() - 1;
    Stmt launch = launch_version(kernel, record, index, lease);
    if (!is_const_zero(record.layouts[index].shared_bytes)) {
        launch = Block::make(check_last_version_fits(kernel, record, limit, options),
                             IfThenElse::make(record.layouts[index].shared_bytes <= limit, launch));
    }
    while (index-- > 0) {
        launch = IfThenElse::make(record.layouts[index].shared_bytes <= limit,
                                  launch_version(kernel, record, index, lease), launch);
    }
    const Expr device_limit = lease.shared_limit();
    launch = LetStmt::make(limit_name,
                           options.shared_limit > 0 ? min(device_limit, options.shared_limit) : device_limit, launch);
    return lease.open(measure_on_device(kernel, lease, options, record.bindings.wrap(launch)));
}

class ExpandKernels : public ContextMutator {
public:
    ExpandKernels(const Marks &all, const Options &chosen, LaunchRecords listener)
        : marks(all), options(chosen), records(listener) {}

private:
    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        if (op->for_type != ForType::GPUBlock) {
            return ContextMutator::visit(op);
        }
        Kernel kernel = capture_kernel(op, marks);
        if (kernel.api != DeviceAPI::OpenCL && kernel.api != DeviceAPI::CUDA) {
            check_has_no_allocations(kernel);
            return op;
        }
        Estimator estimator(context);
        for (Allocation &allocation : kernel.allocations) {
            allocation.size = size_of(allocation, kernel.scratch, context, estimator);
        }
        const LaunchRecord record = plan_launch(kernel, context, options, estimator);
        if (records != nullptr) {
            records->push_back(record);
        }
        if (kernel.allocations.empty()) {
            const Rebased unchanged = rebase(kernel, Version(), Layout(), 0, 1);
            return unless_grid_is_empty(kernel, IfThenElse::make(!is_query(), on_own_grid(kernel, unchanged, 0)));
        }
        return unless_grid_is_empty(kernel, launch_first_that_fits(kernel, record, options));
    }

    static void check_has_no_allocations(const Kernel &kernel) {
        if (!kernel.allocations.empty()) {
            std::ostringstream api;
            api << kernel.api;
            refuse("Func " + kernel.allocations.front().func + " is computed in a " + api.str() + " kernel, but " +
                   "Spillway supports only OpenCL and CUDA. Don't call spillway::enable for this target.");
        }
    }

    const Marks &marks;
    const Options &options;
    LaunchRecords records;
};

}  // namespace

Stmt expand_kernels(const Stmt &pipeline, const Marks &marks, const Options &options, LaunchRecords records) {
    return ExpandKernels(marks, options, records).mutate(pipeline);
}

}  // namespace spillway::lowering
