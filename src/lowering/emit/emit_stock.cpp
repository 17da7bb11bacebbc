#include "lowering/emit/emit.h"

#include "lowering/emit/grid.h"
#include "lowering/emit/measure.h"

namespace spillway::lowering {
namespace {

/** The arenas that each buffer holds. */
std::vector<Version> split_into_buffers(const Version &version, DeviceAPI api) {
    std::vector<Version> buffers;
    for (const Arena &arena : version.arenas) {
        if (buffers.empty() || buffers.back().arenas.front().space != arena.space || !can_mix_types(api, arena.space)) {
            buffers.emplace_back();
        }
        buffers.back().arenas.push_back(arena);
    }
    return buffers;
}

Expr block_index(const Kernel &kernel) {
    Expr index = 0;
    for (const GridLoop &loop : kernel.blocks) {
        index = index * loop.extent + Variable::make(Int(32), loop.name);
    }
    return simplify(index);
}

Stmt with_device_buffer(const Kernel &kernel, const std::string &name, Type type, const Expr &count,
                        const Stmt &launch) {
    BufferBuilder builder;
    builder.type = type;
    builder.dimensions = 1;
    builder.mins = {0};
    builder.extents = {int32(count)};
    builder.strides = {1};
    const Expr too_large = call_extern(Int(32), "halide_error_buffer_allocation_too_large",
                                       {kernel.name, cast(UInt(64), count), make_const(UInt(64), INT32_MAX)});
    const Expr buffer = Variable::make(type_of<halide_buffer_t *>(), name + ".buffer");
    const Stmt body =
        Block::make({AssertStmt::make(count <= INT32_MAX, too_large),
                     call_extern_and_assert("halide_device_malloc", {buffer, make_device_interface_call(kernel.api)}),
                     launch, Free::make(name + ".buffer")});
    return Allocate::make(name + ".buffer", type, Halide::MemoryType::Auto, {}, const_true(), body, builder.build(),
                          "halide_device_free_as_destructor");
}

/** Halide rounds a small size up to a constant, which some APIs depend on. */
std::vector<Expr> counts_as_halide_has_them(const LaunchRecord &record) {
    constexpr int small_bytes = 128;
    std::vector<Expr> counts = counts_of(record.allocations);
    for (size_t id = 0; id < counts.size(); id++) {
        const Allocation &allocation = record.allocations[id];
        const Expr &bound = allocation.size.bound;
        const Expr most =
            bound.defined() ? find_constant_bound(with_lets(bound, record.host), Direction::Upper) : Expr();
        if (most.defined() && can_prove(most <= small_bytes / allocation.type.bytes())) {
            counts[id] = most;
        }
    }
    return counts;
}

}  // namespace

Stmt emit_as_stock_halide(const Kernel &kernel, const LaunchRecord &record) {
    struct Storage {
        std::string name;
        Type type;
        Expr count;
    };
    std::vector<Storage> shared;
    std::vector<Storage> on_device;
    const std::vector<Expr> counts = counts_as_halide_has_them(record);
    Kernel rest = kernel;
    rest.body = kernel.whole_body();
    rest.accumulators.clear();
    Bindings host;
    for (const Version &buffer : split_into_buffers(record.plan.versions.front(), kernel.api)) {
        const SliceLayout layout = lay_out(buffer, kernel.allocations, counts, kernel.thread_count(), host);
        const Rebased rebased = rebase(rest, buffer, layout, block_index(kernel), int32(kernel.block_count()));
        for (const auto &[name, value] : rebased.arguments.lets()) {
            host.define(name, value);
        }
        rest.body = rebased.origins.wrap(rebased.body);
        const Arena &arena = buffer.arenas.front();
        const Type type =
            can_mix_types(kernel.api, arena.space) ? UInt(8) : kernel.allocations[arena.members.front().id].type;
        if (arena.space == Space::Shared) {
            shared.push_back(
                {rebased.shared_buffer, type, host.bind("count", int32(layout.shared_bytes / type.bytes()))});
        }
        for (const std::string &name : rebased.pool_buffers) {
            on_device.push_back({name, type, layout.slot_bytes / type.bytes() * max(kernel.block_count(), 1)});
        }
    }

    Stmt launch = on_threads(kernel, rest.body);
    for (const Storage &each : shared) {
        launch = Allocate::make(each.name, each.type, Halide::MemoryType::GPUShared, {each.count}, const_true(),
                                Block::make(launch, Free::make(each.name)));
    }
    launch = wrap_loops(kernel.blocks, kernel.api, launch);
    for (const Storage &each : on_device) {
        launch = with_device_buffer(kernel, each.name, each.type, each.count, launch);
    }
    return measure_on_host(kernel.allocations, record.lengths, host.wrap(launch));
}

}  // namespace spillway::lowering
