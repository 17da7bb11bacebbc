#include "lowering/plan/plan.h"

namespace spillway::lowering {
namespace {

Version pack_slot(const TaskLoop &loop, const std::vector<Allocation> &allocations, Estimator &estimator) {
    std::vector<PackingItem> items;
    for (const size_t id : loop.members) {
        const Allocation &allocation = allocations[id];
        items.push_back({id, allocation.lifetime, estimator.elements(allocation.size) * allocation.type.bytes(),
                         slice_alignment_of(allocation)});
    }
    Arena arena;
    arena.members = pack(items);
    return {{}, {arena}};
}

void lay_out_slots(const Tasks &tasks, const Options &options, LaunchRecord &record) {
    Estimator estimator(record.host);
    std::vector<Version> slots;
    for (const TaskLoop &loop : tasks.loops) {
        slots.push_back(pack_slot(loop, record.allocations, estimator));
    }
    const auto lay_out_with = [&](const Expr &nested_slots) {
        std::vector<Expr> counts = counts_of(record.allocations);
        std::vector<SliceLayout> layouts;
        for (size_t i = 0; i < slots.size(); i++) {
            layouts.push_back(lay_out(slots[i], record.allocations, counts, 1, record.bindings));
            if (i + 1 < slots.size()) {
                counts[tasks.loops[i].stand_in] = layouts.back().slot_bytes * nested_slots;
            }
        }
        return layouts;
    };
    const LeaseRequest &request = record.variants.front().request;
    if (slots.size() > 1) {
        Expr nested = record.bindings.bind("nested", call_extern(Int(32), "spillway_nested_slots",
                                                                 {request.blocks, request.threads, options.max_slots}));
        if (options.max_pool_bytes > 0) {
            nested = select(lay_out_with(nested).back().slot_bytes <= int64(options.max_pool_bytes) / request.shares,
                            nested, 1);
        }
        record.bindings.define(tasks.nested_slots, nested);
    }
    const std::vector<SliceLayout> layouts = lay_out_with(Variable::make(Int(32), tasks.nested_slots));
    record.plan.versions = {Version()};
    SliceLayout &layout = record.variants.front().layout;
    layout = {{}, int64(0), layouts.back().slot_bytes};
    for (size_t i = 0; i < slots.size(); i++) {
        const Arena &arena = slots[i].arenas.front();
        for (size_t m = 0; m < arena.members.size(); m++) {
            record.bindings.define(record.allocations[arena.members[m].id].name + ".offset",
                                   layouts[i].arenas.front().slices[m].offset);
        }
        record.bindings.define(tasks.loops[i].name + ".slot_bytes", layouts[i].slot_bytes);
        record.plan.versions.front().arenas.push_back(arena);
        layout.arenas.push_back(layouts[i].arenas.front());
    }
}

}  // namespace

LaunchRecord plan_tasks(const Tasks &tasks, const Context &host, Share share, const LaunchOptions &options) {
    LaunchRecord record;
    record.options = options;
    record.host = host;
    record.allocations = tasks.allocations;
    record.plan.rules.assign(tasks.allocations.size(), Rule::AskedForPool);
    std::set<std::string> funcs;
    for (const Allocation &allocation : tasks.allocations) {
        if (!allocation.func.empty()) {
            funcs.insert(allocation.func);
        }
    }
    LeaseRequest request;
    request.launch = tasks.name;
    request.funcs = list_names(funcs);
    request.blocks = tasks.count;
    request.threads = call_extern(Int(32), "halide_get_num_threads", {});
    request.slot_bytes = tasks.loops.back().slot_bytes();
    request.max_slots = options.max_slots;
    request.budget = options.max_pool_bytes;
    request.share = share.index;
    request.shares = share.count;
    record.variants = {{0, SliceLayout(), request, false}};
    lay_out_slots(tasks, options, record);
    return record;
}

Expr offset_of(const Allocation &allocation) {
    return Variable::make(Int(64), allocation.name + ".offset");
}

}  // namespace spillway::lowering
