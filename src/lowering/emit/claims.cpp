#include "lowering/emit/claims.h"

#include "lowering/emit/opencl_text.h"
#include "lowering/emit/workarounds.h"
#include "lowering/ir/barriers.h"
#include "lowering/offload/instructions.h"

namespace spillway::lowering {
namespace {

/** Block numbers are unsigned, because a claim past the last block may not fit an int. */
Expr uint32(const Expr &e) {
    return cast(UInt(32), e);
}

class Claims {
public:
    Claims(const Kernel &launched, const Slots &all, int needed)
        : kernel(launched), slots(all), fence(needed | CodeGen_GPU_Dev::MemoryFenceType::Device),
          blocks(uint32(launched.narrow_block_count())) {}

    Stmt on_opencl(const std::string &block, const Stmt &body) const {
        const std::string round_name = fresh_name("round");
        const Expr round = Variable::make(Int(32), round_name);
        // Loaded anew and not kept in a variable, so that PoCL sees that it is the same for all threads.
        const auto block_after = [&](const Expr &past) {
            return either(slots.has_counter, posted(past), uint32(slots.own) + uint32(past + 1) * uint32(slots.count));
        };
        const Expr claim = Variable::make(UInt(32), fresh_name("claim"));
        const Stmt reset = IfThenElse::make(claim == blocks - 1, opencl_atomic_clear(slots.counter));
        const Stmt claim_next = LetStmt::make(claim.as<Variable>()->name, opencl_atomic_increment(slots.counter),
                                              Block::make(post(round, claim), reset));

        const Stmt one_block = LetStmt::make(
            block, int32(either(round == 0, uint32(slots.own), block_after(round - 1))),
            Block::make({body, IfThenElse::make(slots.has_counter && is_first_thread(), claim_next), barrier()}));
        return make_serial_loop(
            round_name, INT32_MAX,
            Block::make(avoid_pocl_faults(one_block), IfThenElse::make(block_after(round) >= blocks, opencl_break())));
    }

    Stmt on_cuda(const std::string &block, const Stmt &body) const {
        const std::string round_name = fresh_name("round");
        const Expr round = Variable::make(Int(32), round_name);
        const std::string state = fresh_name("next_block");
        const Expr next = load_scalar(UInt(32), state, 0);
        const Expr claim =
            ptx_atomic_increment(reinterpret(UInt(64), Variable::make(Handle(), slots.counter)), blocks - 1);
        const Stmt one_block = Block::make({
            LetStmt::make(block, int32(next), body),
            // If every block has a slot of its own, there is nothing to claim and no need of the barrier.
            IfThenElse::make(uint32(slots.count) >= blocks, ptx_exit()),
            IfThenElse::make(slots.has_counter && is_first_thread(), post(round, claim)),
            barrier(),
            store_scalar(state, either(slots.has_counter, posted(round), next + uint32(slots.count)), 0),
            IfThenElse::make(next >= blocks, ptx_exit()),
        });
        return Allocate::make(
            state, UInt(32), Halide::MemoryType::Register, {1}, const_true(),
            Block::make(store_scalar(state, uint32(slots.own), 0), make_serial_loop(round_name, INT32_MAX, one_block)));
    }

private:
    /** Evaluates only the one that is chosen. */
    static Expr either(const Expr &condition, const Expr &then, const Expr &otherwise) {
        return Call::make(then.type(), Call::if_then_else, {condition, then, otherwise}, Call::PureIntrinsic);
    }

    Expr is_first_thread() const {
        return kernel.thread_index() == 0;
    }

    Stmt barrier() const {
        return make_barrier(fence);
    }

    /** Claims are double-buffered, because a slow thread may still be reading the last one. */
    Expr word_of(const Expr &round) const {
        return 1 + 2 * slots.own + (round & 1);
    }

    Stmt post(const Expr &round, const Expr &claim) const {
        return store_scalar(slots.counter, uint32(slots.count) + claim, word_of(round));
    }

    Expr posted(const Expr &round) const {
        return load_scalar(UInt(32), slots.counter, word_of(round));
    }

    const Kernel &kernel;
    const Slots &slots;
    const int fence;
    const Expr blocks;
};

}  // namespace

Stmt for_each_claimed_block(const Kernel &kernel, const Slots &slots, const std::string &block, int fence,
                            const Stmt &body) {
    const Claims claims(kernel, slots, fence);
    return kernel.api == DeviceAPI::CUDA ? claims.on_cuda(block, body) : claims.on_opencl(block, body);
}

}  // namespace spillway::lowering
