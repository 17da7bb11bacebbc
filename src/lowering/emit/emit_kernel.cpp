#include "lowering/emit/emit.h"

#include "lowering/emit/grid.h"
#include "lowering/emit/measure.h"
#include "lowering/emit/stride_threads.h"
#include "lowering/emit/workarounds.h"

namespace spillway::lowering {
namespace {

class KernelEmitter {
public:
    explicit KernelEmitter(const LaunchRecord &planned)
        : record(planned), options(planned.options), lease(planned.api) {}

    Stmt emit(const Kernel &kernel) const {
        Stmt host = record.bindings.wrap(launch_first_that_fits(kernel));
        if (record.threads.fit != Fit::Always) {
            host = lease.fit_threads(kernel, record.threads, host);
        }
        host = record.has_choices() ? lease.choose(record, host) : host;
        return measure_on_device(kernel, record.lengths, lease, options, host);
    }

private:
    struct Launch {
        Stmt statement;
        Expr cuda_kernel;  // null unless the runtime is to ask how many of its blocks are resident
    };

    Launch launch(const Kernel &scheduled, const Variant &variant) const {
        Bindings passes;
        const Kernel kernel = variant.strides ? stride_threads(scheduled, record.threads, passes) : scheduled;
        const SliceLayout &layout = variant.layout;
        const std::string slot = block_loop_name(kernel.name + ".slot");
        Rebased rebased =
            rebase(kernel, record.plan.versions[variant.version], layout, Variable::make(Int(32), slot), lease.slots());
        rebased.body = mend_vectors(rebased.body, kernel.api);
        const bool is_pooled = !rebased.pool_buffers.empty();
        Launch result;
        result.statement = is_pooled ? on_virtual_blocks(kernel, rebased, layout.shared_bytes, slot, lease)
                                     : on_own_grid(kernel, rebased, layout.shared_bytes);
        result.statement = passes.wrap(rebased.arguments.wrap(avoid_ptx_faults(result.statement, kernel.api)));
        result.cuda_kernel = kernel.api == DeviceAPI::CUDA && is_pooled ? cuda_kernel_of(slot) : make_zero(Handle());
        return result;
    }

    /** Binds the condition under which each variant can run. */
    std::vector<Expr> bind_conditions(const Expr &limit, Bindings &lets) const {
        const Expr threads_fit =
            record.threads.fit == Fit::Always ? const_true() : Variable::make(Int(32), record.threads.chosen) == 0;
        std::vector<Expr> conditions;
        for (const Variant &variant : record.variants) {
            const Expr &bytes = variant.request.shared_bytes;
            const bool always_fits = as_const_int(bytes).value_or(INT64_MAX) <= record.plan.assured_shared;
            conditions.push_back(lets.bind("fits", (always_fits ? const_true() : bytes <= limit) &&
                                                       (variant.strides ? const_true() : threads_fit)));
        }
        return conditions;
    }

    /** One request serves all variants, since LLVM's time goes with the length of the host's code. */
    LeaseRequest request_of_first(const std::vector<Expr> &conditions) const {
        LeaseRequest request = record.variants.back().request;
        for (size_t index = conditions.size() - 1; index-- > 0;) {
            for (const auto field : {&LeaseRequest::funcs, &LeaseRequest::threads, &LeaseRequest::shared_bytes,
                                     &LeaseRequest::slot_bytes, &LeaseRequest::index_limit, &LeaseRequest::version}) {
                const Expr &own = record.variants[index].request.*field;
                request.*field =
                    equal(own, request.*field) ? own : Select::make(conditions[index], own, request.*field);
            }
        }
        return request;
    }

    Stmt launch_first_that_fits(const Kernel &kernel) const {
        const std::string limit_name = fresh_name("shared_limit");
        const Expr limit = Variable::make(Int(64), limit_name);
        Bindings lets;
        const std::vector<Expr> conditions = bind_conditions(limit, lets);
        const Launch last = launch(kernel, record.variants.back());
        Stmt host = last.statement;
        Expr cuda_kernel = last.cuda_kernel;
        Expr some_fits = conditions.back();
        for (size_t index = conditions.size() - 1; index-- > 0;) {
            const Launch earlier = launch(kernel, record.variants[index]);
            host = IfThenElse::make(conditions[index], earlier.statement, host);
            cuda_kernel = equal(earlier.cuda_kernel, cuda_kernel)
                              ? cuda_kernel
                              : Select::make(conditions[index], earlier.cuda_kernel, cuda_kernel);
            some_fits = some_fits || conditions[index];
        }

        const LeaseRequest request = request_of_first(conditions);
        const bool may_pool = !is_const_zero(request.slot_bytes);
        if (kernel.api == DeviceAPI::OpenCL && may_pool) {
            host = with_device_memory(kernel.api, counter_wrapper(), lease.counter(), host, lease.counter() != 0);
            host = with_device_memory(kernel.api, pool_wrapper(), lease.memory(), host, request.slot_bytes != 0);
        }
        host = may_pool ? lease.with_counter(request, host) : host;
        host = kernel.allocations.empty() && !record.has_choices() ? IfThenElse::make(!is_query(), host)
                                                                   : lease.acquire(request, host, cuda_kernel);
        if (!is_const_one(conditions.back())) {
            Stmt refusal = fail_unless(some_fits, halide_error_code_buffer_allocation_too_large,
                                       why_it_cannot_fit(kernel, record.variants.back(), limit));
            refusal = record.has_choices() ? IfThenElse::make(!lease.gives_up_choice(), refusal) : refusal;
            host = IfThenElse::make(some_fits, host, refusal);
        }
        host = lets.wrap(host);
        if (!stmt_uses_var(host, limit_name)) {
            return host;
        }
        const Expr asked = simplify(max(record.stock_shared_bytes, options.shared_limit));
        const Expr allowed =
            lease.shared_limit(record.variants.back().request, options.has_own_shared_limit ? options.shared_limit : 0);
        return LetStmt::make(limit_name, options.shared_limit > 0 ? min(allowed, asked) : allowed, host);
    }

    /** The last version holds in shared memory only what may not be moved, or what fits all but embedded devices. */
    std::vector<Expr> why_it_cannot_fit(const Kernel &kernel, const Variant &last, const Expr &limit) const {
        const Version &version = record.plan.versions[last.version];
        std::vector<Expr> message = {"kernel " + kernel.name + " needs ", last.request.shared_bytes,
                                     std::string(" bytes of shared memory for")};
        for (size_t a = 0; a < version.arenas.size(); a++) {
            const Arena &arena = version.arenas[a];
            for (size_t m = 0; m < arena.members.size() && arena.space == Space::Shared; m++) {
                const Expr owners = arena.level == Level::Thread ? last.request.threads : 1;
                message.insert(message.end(),
                               {" " + kernel.allocations[arena.members[m].id].func + " (",
                                last.layout.arenas[a].slices[m].bytes * int64(owners), std::string(" bytes),")});
            }
        }
        std::string remedy = options.automatic_spill ? " remove their store_in(GPUShared) so that they can spill,"
                                                     : " turn Options::automatic_spill on,";
        if (version.spilled.size() < record.plan.spill_order.size()) {
            remedy = " give Options::shared_limit the device's limit,";
        }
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
    const LaunchOptions &options;
    const LeaseHandle lease;
};

}  // namespace

Stmt emit_kernel(const Kernel &kernel, const LaunchRecord &record) {
    return unless_grid_is_empty(kernel, KernelEmitter(record).emit(kernel));
}

}  // namespace spillway::lowering
