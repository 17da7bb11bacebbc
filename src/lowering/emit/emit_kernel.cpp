#include "lowering/emit/emit_kernel.h"

#include "lowering/emit/empty_buffers.h"
#include "lowering/emit/grid.h"
#include "lowering/emit/measure.h"
#include "lowering/emit/stride_threads.h"
#include "lowering/emit/vectors.h"

namespace spillway::lowering {
namespace {

class KernelEmitter {
public:
    KernelEmitter(const LaunchRecord &planned, const Options &chosen)
        : record(planned), options(chosen), lease(planned.api) {}

    Stmt emit(const Kernel &kernel) const {
        const ThreadPlan &threads = record.threads;
        if (kernel.allocations.empty() && kernel.stock_shared.empty() && threads.fit == Fit::Always) {
            return launch(kernel, record.whole.front());
        }
        Stmt host = record.whole.empty() ? Stmt() : launch_first_that_fits(kernel, record.whole);
        if (!record.strided.empty()) {
            Bindings lets;
            const Stmt strided = launch_first_that_fits(stride_threads(kernel, threads, lets), record.strided);
            Expr fits = const_true();
            for (size_t d = 0; d < threads.asked.size(); d++) {
                fits = fits && threads.used.at(d) == threads.asked.at(d);
            }
            host = host.defined() ? IfThenElse::make(simplify(fits), host, lets.wrap(strided)) : lets.wrap(strided);
        }
        host = record.bindings.wrap(host);
        if (!record.strided.empty()) {
            host = lease.fit_threads(kernel, threads, options.max_threads, host);
        }
        return lease.open(measure_on_device(kernel, lease, options, host));
    }

private:
    const Version &version_of(const Variant &variant) const {
        return record.plan.versions[static_cast<size_t>(variant.request.version)];
    }

    Stmt launch(const Kernel &kernel, const Variant &variant) const {
        const Layout &layout = variant.layout;
        const std::string slot = block_loop_name(kernel.name + ".slot");
        Rebased rebased = rebase(kernel, version_of(variant), layout, Variable::make(Int(32), slot), lease.slots());
        rebased.body = mend_vectors(rebased.body, kernel.api);
        const Stmt grid = rebased.pool_buffers.empty() ? on_own_grid(kernel, rebased, layout.shared_bytes)
                                                       : on_virtual_blocks(kernel, rebased, layout.shared_bytes, slot,
                                                                           lease.slots(), lease.memory());
        return kernel.allocations.empty() ? IfThenElse::make(!is_query(), grid)
                                          : lease.acquire(variant.request, rebased.arguments.wrap(grid));
    }

    Stmt launch_first_that_fits(const Kernel &kernel, const std::vector<Variant> &variants) const {
        const std::string limit_name = fresh_name("shared_limit");
        const Expr limit = Variable::make(Int(64), limit_name);
        const Variant &last = variants.back();
        Stmt host = launch(kernel, last);
        if (!is_const_zero(last.request.shared_bytes)) {
            const Expr fits = last.request.shared_bytes <= limit;
            host = Block::make(fail_unless(fits, halide_error_code_buffer_allocation_too_large,
                                           why_it_cannot_fit(kernel, last, limit)),
                               IfThenElse::make(fits, host));
        }
        for (size_t index = variants.size() - 1; index-- > 0;) {
            host =
                IfThenElse::make(variants[index].request.shared_bytes <= limit, launch(kernel, variants[index]), host);
        }
        const Expr asked = simplify(max(record.stock_shared_bytes, options.shared_limit));
        return LetStmt::make(limit_name,
                             options.shared_limit > 0 ? min(lease.shared_limit(), asked) : lease.shared_limit(), host);
    }

    /** The last version holds in shared memory only what may not be moved. */
    std::vector<Expr> why_it_cannot_fit(const Kernel &kernel, const Variant &last, const Expr &limit) const {
        const Version &version = version_of(last);
        std::vector<Expr> message = {"kernel " + kernel.name + " needs ", last.request.shared_bytes,
                                     std::string(" bytes of shared memory for")};
        for (size_t a = 0; a < version.arenas.size(); a++) {
            const Arena &arena = version.arenas[a];
            for (size_t m = 0; m < arena.members.size() && arena.space == Space::Shared; m++) {
                const Expr owners = arena.level == Level::Thread ? kernel.thread_count() : 1;
                message.insert(message.end(),
                               {" " + kernel.allocations[arena.members[m].id].func + " (",
                                last.layout.arenas[a].slices[m].bytes * int64(owners), std::string(" bytes),")});
            }
        }
        std::string remedy = options.automatic_spill ? " remove their store_in(GPUShared) so that they can spill,"
                                                     : " turn Options::automatic_spill on,";
        if (!kernel.stock_shared.empty()) {
            std::set<std::string> funcs;
            for (const auto &[func, reason] : record.left_to_halide) {
                funcs.insert(func);
            }
            message.emplace_back(" what Halide placed of " + list_names(funcs) + ",");
            remedy = "";
        }
        message.insert(message.end(),
                       {std::string(" but the limit is "), limit,
                        ". Store some of them in spillway::MemoryType::Global," + remedy + " or use smaller tiles."});
        return message;
    }

    const LaunchRecord &record;
    const Options &options;
    const Lease lease;
};

}  // namespace

Stmt emit_kernel(const Kernel &kernel, const LaunchRecord &record, const Options &options) {
    return unless_grid_is_empty(kernel, KernelEmitter(record, options).emit(kernel));
}

}  // namespace spillway::lowering
