#include "lowering/emit/rebase.h"

namespace spillway::lowering {
namespace {

using Fence = CodeGen_GPU_Dev::MemoryFenceType;

/** Where one owner's elements are, in elements of the allocation's type. */
struct Address {
    std::string buffer;
    Expr origin;        // varies with the owner
    Expr start;         // the same for all owners
    int alignment = 1;  // of origin + start
    int chunk = 0;
    Expr chunk_stride;

    Expr locate(const Expr &index) const {
        // Not a Broadcast: Halide's OpenCL back end confuses those of one value at two widths.
        const int lanes = index.type().lanes();
        const auto spread = [&](const Expr &e) { return lanes > 1 ? Ramp::make(e, make_zero(e.type()), lanes) : e; };
        const auto constant = [&](int value) { return spread(make_const(index.type().element_of(), value)); };
        Expr within = index;
        if (chunk == 1) {
            within = index * spread(chunk_stride);
        } else if (chunk > 1) {
            const Expr shift = spread(make_const(UInt(index.type().bits()), ctz64(static_cast<uint64_t>(chunk))));
            within = (index >> shift) * spread(chunk_stride) + (index & constant(chunk - 1));
        }
        return within + spread(is_const_zero(start) ? origin : origin + start);
    }

    /** The new index of an access, and what is still known of its alignment. */
    std::pair<Expr, ModulusRemainder> rebase(const Expr &index, const ModulusRemainder &known) const {
        const Ramp *ramp = index.as<Ramp>();
        if (ramp != nullptr && ramp->base.type().is_vector()) {
            ramp = nullptr;
        }
        if (chunk == 0) {
            const Expr moved =
                ramp != nullptr ? Ramp::make(locate(ramp->base), ramp->stride, ramp->lanes) : locate(index);
            return {moved, known + ModulusRemainder(alignment, 0)};
        }
        if (ramp != nullptr && chunk == 1) {
            return {Ramp::make(locate(ramp->base), ramp->stride * chunk_stride, ramp->lanes), ModulusRemainder()};
        }
        if (ramp != nullptr && is_const_one(ramp->stride) && chunk % ramp->lanes == 0 &&
            is_aligned(known, ramp->lanes)) {
            const Expr base =
                ramp->lanes == chunk ? ramp->base / chunk * chunk_stride + origin + start : locate(ramp->base);
            return {Ramp::make(base, ramp->stride, ramp->lanes), ModulusRemainder(ramp->lanes, 0)};
        }
        return {locate(index), ModulusRemainder()};
    }
};

class Rebase : public IRMutator {
public:
    Rebase(std::map<std::string, Address> all, int needed) : addresses(std::move(all)), fence(needed) {}

private:
    using IRMutator::visit;

    Expr visit(const Load *op) override {
        const auto address = addresses.find(op->name);
        if (address == addresses.end()) {
            return IRMutator::visit(op);
        }
        const auto [index, alignment] = address->second.rebase(mutate(op->index), op->alignment);
        return Load::make(op->type, address->second.buffer, index, op->image, op->param, mutate(op->predicate),
                          alignment);
    }

    Stmt visit(const Store *op) override {
        const auto address = addresses.find(op->name);
        if (address == addresses.end()) {
            return IRMutator::visit(op);
        }
        const auto [index, alignment] = address->second.rebase(mutate(op->index), op->alignment);
        return Store::make(address->second.buffer, mutate(op->value), index, op->param, mutate(op->predicate),
                           alignment);
    }

    /** Halide took our allocations for private memory, so it fenced none of them. */
    Expr visit(const Call *op) override {
        if (!op->is_intrinsic(Call::gpu_thread_barrier)) {
            return IRMutator::visit(op);
        }
        return Call::make(op->type, op->name, {static_cast<int>(*as_const_int(op->args[0])) | fence}, op->call_type);
    }

    const std::map<std::string, Address> addresses;
    const int fence;
};

}  // namespace

Rebased rebase(const Kernel &kernel, const Version &version, const SliceLayout &layout, const Expr &slot,
               const Expr &slots) {
    Rebased result;
    result.fence = kernel.stock_shared.empty() ? Fence::None : Fence::Shared;
    // A kernel can have only one shared allocation, so ours follows what Halide placed in it.
    const bool joins_stock = has_driver(kernel.api) && !kernel.stock_shared.empty();
    const std::string shared = joins_stock ? kernel.stock_shared.front().as<Allocate>()->name : fresh_name("shared");
    const std::string pool = fresh_name("pool");
    std::map<std::string, Address> addresses;

    for (size_t a = 0; a < version.arenas.size(); a++) {
        const Arena &arena = version.arenas[a];
        const ArenaLayout &part = layout.arenas[a];
        const bool in_pool = arena.space == Space::Pool;
        const bool per_thread = arena.level == Level::Thread;
        // An origin in the index keeps LLVM from turning indices into pointers that step, which costs up to 40%.
        const bool has_own_pointer = in_pool && kernel.api == DeviceAPI::CUDA;
        const bool has_own_name = has_own_pointer || !arena.atomic_allocation.empty();
        const std::string buffer = !in_pool ? shared : has_own_name ? fresh_name("arena") : pool;
        if (in_pool) {
            result.pool_buffers.insert(buffer);
        } else {
            result.shared_buffer = buffer;
        }
        if (!per_thread) {
            result.fence |= in_pool ? Fence::Device : Fence::Shared;
        }
        if (!per_thread && in_pool) {
            const Type type = kernel.allocations[arena.members.front().id].type;
            result.buffers_shared_by_threads.emplace(buffer, arena.atomic_allocation.empty() ? Int(32) : type);
        }
        const Expr arena_start = in_pool ? part.start * int64(slots) : part.start;
        const Expr own_slot = in_pool ? slot : 0;

        for (size_t m = 0; m < arena.members.size(); m++) {
            const Allocation &allocation = kernel.allocations[arena.members[m].id];
            const auto elements = [&](const Expr &bytes) {
                return result.arguments.bind("elements", int32(bytes / allocation.type.bytes()));
            };
            Address address;
            address.buffer = buffer;
            address.alignment = arena.members[m].alignment / allocation.type.bytes();
            address.chunk = arena.chunk;
            Expr origin = own_slot * elements(part.slot_bytes);
            Expr owners = 1;  // that take turns within the allocation
            if (arena.chunk > 0) {
                owners = per_thread ? kernel.thread_count() : slots;
                origin = per_thread ? origin + kernel.thread_index() * arena.chunk : own_slot * arena.chunk;
                address.chunk_stride = result.arguments.bind("chunk_stride", owners * arena.chunk);
            } else if (per_thread) {
                origin = origin + kernel.thread_index() * elements(part.owner_bytes);
            }
            const Expr offset = part.slices[m].offset * int64(owners);
            if (has_own_pointer) {
                // LLVM takes two names never to alias, which only a barrier between their uses makes harmless.
                address.buffer = per_thread ? buffer : fresh_name("slice");
                address.origin = 0;
                address.start = per_thread ? elements(offset) : 0;
                const Expr start = result.arguments.bind("start", per_thread ? arena_start : arena_start + offset);
                result.pool_offsets.emplace(address.buffer, start + int64(origin) * allocation.type.bytes());
            } else {
                address.origin = result.origins.bind("origin", origin);
                address.start = elements(arena_start + offset);
            }
            addresses.emplace(allocation.name, address);
        }
    }
    result.body = Rebase(std::move(addresses), result.fence).mutate(kernel.whole_body());
    return result;
}

}  // namespace spillway::lowering
