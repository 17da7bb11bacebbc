#include "lowering/emit/emit_kernel.h"

#include "lowering/emit/empty_buffers.h"
#include "lowering/emit/grid.h"
#include "lowering/emit/measure.h"

namespace spillway::lowering {
namespace {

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

}  // namespace

Stmt emit_kernel(const Kernel &kernel, const LaunchRecord &record, const Options &options) {
    if (kernel.allocations.empty()) {
        const Rebased unchanged = rebase(kernel, Version(), Layout(), 0, 1);
        return unless_grid_is_empty(kernel, IfThenElse::make(!is_query(), on_own_grid(kernel, unchanged, 0)));
    }
    return unless_grid_is_empty(kernel, launch_first_that_fits(kernel, record, options));
}

}  // namespace spillway::lowering
