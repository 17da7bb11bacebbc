#include "lowering/emit/grid.h"

#include "lowering/emit/barriers.h"
#include "lowering/emit/runtime_calls.h"

namespace spillway::lowering {
namespace {

/** Halide looks for the shared allocation outside all others. */
Stmt as_block(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes, const Stmt &thread) {
    if (rebased.shared_buffer.empty()) {
        return on_threads(kernel, rebased.origins.wrap(thread));
    }
    const Type type = kernel.stock_shared.empty() ? UInt(8) : kernel.stock_shared.front().as<Allocate>()->type;
    return Allocate::make(rebased.shared_buffer, type, Halide::MemoryType::GPUShared,
                          {simplify(int32((shared_bytes + type.bytes() - 1) / type.bytes()))}, const_true(),
                          wrap_loops(kernel.threads, kernel.api, rebased.origins.wrap(thread)));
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
    // Unsigned division is a single instruction, where Halide's signed one must round down.
    const auto unsign = [](const Expr &e) { return cast(UInt(32), e); };
    const std::string round = fresh_name("round");
    Bindings coordinates;
    Expr rest = coordinates.bind("block", worker + Variable::make(Int(32), round) * workers);
    for (size_t i = kernel.blocks.size() - 1; i > 0; i--) {
        const GridLoop &loop = kernel.blocks[i];
        const Expr quotient = coordinates.bind("quotient", int32(unsign(rest) / unsign(max(loop.extent, 1))));
        coordinates.define(loop.name, rest - quotient * loop.extent);
        rest = quotient;
    }
    coordinates.define(kernel.blocks.front().name, rest);

    Expr blocks = 1;
    for (const GridLoop &loop : kernel.blocks) {
        blocks = blocks * loop.extent;
    }
    const Expr rounds = (unsign(blocks) + unsign(workers - 1 - worker)) / unsign(max(workers, 1));
    return make_serial_loop(round, int32(rounds), coordinates.wrap(body));
}

Stmt on_own_grid(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes) {
    const bool is_untouched = kernel.allocations.empty() && !kernel.strides;
    const Stmt thread = kernel.api == DeviceAPI::OpenCL && !is_untouched ? harden_barriers(rebased.body) : rebased.body;
    return wrap_loops(kernel.blocks, kernel.api, as_block(kernel, rebased, shared_bytes, thread));
}

Stmt on_virtual_blocks(const Kernel &kernel, const Rebased &rebased, const Expr &shared_bytes, const std::string &slot,
                       const Expr &slots, const Expr &memory) {
    Stmt body = rebased.body;
    if (rebased.fence != 0) {
        // The next block must not overwrite what slower threads are still reading.
        body = Block::make(body, make_barrier(rebased.fence));
    }
    Stmt thread = stride_over_blocks(kernel, Variable::make(Int(32), slot), slots, body);
    thread = kernel.api == DeviceAPI::OpenCL ? harden_barriers(thread) : thread;
    const auto on_slots = [&] {
        return make_loop(slot, slots, ForType::GPUBlock, kernel.api, as_block(kernel, rebased, shared_bytes, thread));
    };

    // Halide declares every buffer argument `restrict`. LLVM takes that to mean that a barrier can't
    // change it, and reuses a value that another thread has since overwritten. So on CUDA the pool
    // is passed as a number, and on OpenCL, which has no such cast, its address is made to escape.
    if (kernel.api == DeviceAPI::CUDA) {
        const std::string address = fresh_name("address");
        for (const std::string &buffer : rebased.pool_buffers) {
            thread = LetStmt::make(buffer, reinterpret(Handle(), Variable::make(UInt(64), address)), thread);
        }
        return LetStmt::make(address, memory, on_slots());
    }
    for (const auto &[buffer, type] : rebased.buffers_shared_by_threads) {
        const Expr address = call_extern(Int(32), "(int)(size_t)" + c_print_name(buffer) + " + (int)", {0});
        thread = Block::make(IfThenElse::make(slots < 0, store_scalar(buffer, cast(type, address), 0)), thread);
    }
    return with_pool_as(rebased.pool_buffers, on_slots());
}

}  // namespace spillway::lowering
