#include "lowering/emit/grid.h"

#include "lowering/emit/claims.h"
#include "lowering/emit/opencl_text.h"
#include "lowering/emit/workarounds.h"
#include "lowering/ir/barriers.h"

namespace spillway::lowering {
namespace {

/** Halide looks for the shared allocation outside all others. */
Stmt as_block(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes, Stmt thread) {
    // On CUDA, only a barrier stops LLVM from reordering the accesses of two Funcs that reuse one piece of the pool.
    thread = kernel.api != DeviceAPI::CUDA && is_const_one(kernel.thread_count()) ? drop_barriers(thread) : thread;
    if (rebased.shared_buffer.empty()) {
        return on_threads(kernel, rebased.origins.wrap(thread));
    }
    const Type type = kernel.stock_shared.empty() ? UInt(8) : kernel.stock_shared.front().as<Allocate>()->type;
    return Allocate::make(rebased.shared_buffer, type, Halide::MemoryType::GPUShared,
                          {simplify(int32((shared_bytes + type.bytes() - 1) / type.bytes()))}, const_true(),
                          wrap_loops(kernel.threads, kernel.api, rebased.origins.wrap(thread)));
}

/** Unsigned division is a single instruction, where Halide's signed one must round down. */
Expr quotient_of(const Expr &a, const Expr &b) {
    return int32(cast(UInt(32), a) / cast(UInt(32), max(b, 1)));
}

/** Defines the kernel's block variables for the block with this number. */
Stmt in_block(const Kernel &kernel, const Expr &block, const Stmt &body) {
    Bindings coordinates;
    Expr rest = coordinates.bind("block", block);
    for (size_t i = kernel.blocks.size() - 1; i > 0; i--) {
        const GridLoop &loop = kernel.blocks[i];
        const Expr quotient = coordinates.bind("quotient", quotient_of(rest, loop.extent));
        coordinates.define(loop.name, rest - quotient * loop.extent);
        rest = quotient;
    }
    coordinates.define(kernel.blocks.front().name, rest);
    return coordinates.wrap(body);
}

}  // namespace

Stmt wrap_loops(const std::vector<GridLoop> &loops, DeviceAPI api, Stmt body) {
    for (const GridLoop &loop : reverse_view(loops)) {
        body = make_loop(loop.name, loop.extent, loop.type, api, body);
    }
    return body;
}

Stmt on_threads(const Kernel &kernel, const Stmt &body) {
    Stmt block = wrap_loops(kernel.threads, kernel.api, body);
    for (const Stmt &each : reverse_view(kernel.stock_shared)) {
        const Allocate *stock = each.as<Allocate>();
        block = Allocate::make(stock->name, stock->type, stock->memory_type, stock->extents, stock->condition,
                               Block::make(block, Free::make(stock->name)));
    }
    return block;
}

std::string block_loop_name(const std::string &hint) {
    return hint + ".spillway_" + unique_name('n') + gpu_block_name(0);
}

Stmt stride_over_blocks(const Kernel &kernel, const Expr &worker, const Expr &workers, const Stmt &body) {
    const std::string round = fresh_name("round");
    const Expr past_last = cast(UInt(32), kernel.narrow_block_count()) + cast(UInt(32), workers - 1 - worker);
    return make_serial_loop(round, quotient_of(past_last, workers),
                            in_block(kernel, worker + Variable::make(Int(32), round) * workers, body));
}

Stmt on_own_grid(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes) {
    const bool is_untouched = kernel.allocations.empty() && kernel.accumulators.empty() && !kernel.strides;
    const Stmt thread =
        kernel.api == DeviceAPI::OpenCL && !is_untouched ? avoid_pocl_faults(rebased.body) : rebased.body;
    return wrap_loops(kernel.blocks, kernel.api, as_block(kernel, rebased, shared_bytes, thread));
}

Stmt on_virtual_blocks(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes, const std::string &slot,
                       const LeaseHandle &lease) {
    const std::string block = fresh_name("block");
    const std::string has_counter = fresh_name("has_counter");
    const Slots slots{Variable::make(Int(32), slot), lease.slots(), fresh_name("counter"),
                      Variable::make(Int(32), has_counter) != 0};
    Stmt thread = for_each_claimed_block(kernel, slots, block, rebased.fence,
                                         in_block(kernel, Variable::make(Int(32), block), rebased.body));
    Bindings arguments;
    arguments.define(has_counter, int32(lease.counter() != 0));

    // Halide declares every buffer argument `restrict`. LLVM takes that to mean that a barrier can't
    // change it, and reuses a value that another thread has since overwritten. So on CUDA the pool
    // is passed as a number, and on OpenCL, which has no such cast, its address is made to escape.
    if (kernel.api == DeviceAPI::CUDA) {
        const Expr pool = arguments.bind("address", lease.memory());
        for (const auto &[buffer, offset] : rebased.pool_offsets) {
            thread = LetStmt::make(buffer, reinterpret(Handle(), pool + cast(UInt(64), offset)), thread);
        }
        thread =
            LetStmt::make(slots.counter, reinterpret(Handle(), arguments.bind("address", lease.counter())), thread);
    } else {
        std::map<std::string, Type> shared = rebased.buffers_shared_by_threads;
        shared.emplace(slots.counter, UInt(32));
        for (const auto &[buffer, type] : shared) {
            const Stmt escape = store_scalar(buffer, cast(type, opencl_address_of(buffer)), 0);
            thread = Block::make(IfThenElse::make(slots.count < 0, escape), thread);
        }
        arguments.define(slots.counter + ".buffer",
                         call_extern(counter_wrapper().type(), "spillway_buffer_or_stand_in", {counter_wrapper()}));
    }
    const Stmt launch = arguments.wrap(
        make_loop(slot, slots.count, ForType::GPUBlock, kernel.api, as_block(kernel, rebased, shared_bytes, thread)));
    return kernel.api == DeviceAPI::CUDA ? launch : with_pool_as(rebased.pool_buffers, launch);
}

}  // namespace spillway::lowering
