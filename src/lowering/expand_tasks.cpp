#include "lowering/expand_tasks.h"

#include "lowering/emit/measure.h"
#include "lowering/size/sizes.h"
#include "runtime/abi.h"

namespace spillway::lowering {
namespace {

const char *const shares_name = "spillway.shares";

/** Halide's IR has no `while`, so a slot makes a fixed number of attempts to claim a task: this
 * many times its fair share, which is enough to balance uneven tasks. */
constexpr int claims_per_fair_share = 4;

bool is_on_host(const For *loop) {
    return loop->device_api == DeviceAPI::None || loop->device_api == DeviceAPI::Host;
}

Expr slice(const Expr &base, const Expr &offset) {
    return call_extern(Handle(), "spillway_slice", {base, offset});
}

/** One parallel loop. Its slot holds its own allocations, and for each loop nested in it, one
 * allocation that stands for all of that loop's slots. */
struct TaskLoop {
    std::string name = fresh_name("tasks");
    std::vector<size_t> members;
    size_t stand_in = 0;  // among the members of the loop around it

    Expr slot_start() const {
        return Variable::make(Handle(), name + ".slot_start");
    }
    Expr slot_bytes() const {
        return Variable::make(Int(64), name + ".slot_bytes");
    }
};

Expr offset_of(const Allocation &allocation) {
    return Variable::make(Int(64), allocation.name + ".offset");
}

Stmt loop_over_slots(const For *op, const TaskLoop &loop, const Expr &pool, const Expr &slots, const Stmt &body) {
    const std::string counter = loop.name + ".counter";
    const std::string slot = op->name + ".slot";
    Bindings outer;
    const Expr tasks = outer.bind("task_count", op->extent);
    const Expr first = outer.bind("first_task", op->min);
    const Expr fair_share = (int64(tasks) + slots - 1) / max(slots, 1);
    const Expr claims = outer.bind("claims", int32(min(fair_share * claims_per_fair_share, int64(tasks))));

    const Expr task = Variable::make(Int(32), loop.name + ".task");
    Stmt result = IfThenElse::make(task < tasks, LetStmt::make(op->name, first + task, body));
    result =
        LetStmt::make(loop.name + ".task",
                      call_extern(Int(32), "spillway_next_task", {Variable::make(Handle(), counter), tasks}), result);
    result = make_serial_loop(loop.name + ".claim", claims, result);
    result = LetStmt::make(loop.name + ".slot_start",
                           slice(pool, int64(Variable::make(Int(32), slot)) * loop.slot_bytes()), result);
    result =
        Block::make(store_scalar(counter, 0, 0), make_loop(slot, slots, ForType::Parallel, op->device_api, result));
    return outer.wrap(Allocate::make(counter, Int(32), Halide::MemoryType::Stack, {1}, const_true(), result));
}

/** Rewrites one outermost parallel loop in terms of offsets and sizes that are yet to be defined. */
class CaptureTasks : public ContextMutator {
public:
    CaptureTasks(const For *root, const Marks &all, const Lease &root_lease)
        : ContextMutator(scratch_of(root)), marks(all), lease(root_lease) {}

    using ContextMutator::scratch;
    std::vector<Allocation> allocations;
    std::vector<TaskLoop> loops;  // inner ones first
    const std::string pool = fresh_name("pool");
    const std::string nested_slots = fresh_name("nested_slots");

private:
    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        if (!is_on_host(op)) {
            return op;
        }
        if (op->for_type != ForType::Parallel) {
            return ContextMutator::visit(op);
        }
        const int start = now++;
        open.emplace_back();
        Stmt visited = ContextMutator::visit(op);
        TaskLoop loop = open.back();
        open.pop_back();
        if (loop.members.empty()) {
            return visited;
        }
        Expr start_of_slots = Variable::make(Handle(), pool);
        Expr slots = lease.slots();
        if (!open.empty()) {
            Allocation stand_in;
            stand_in.name = loop.name;
            stand_in.type = UInt(8);
            stand_in.lifetime = {start, now++};
            loop.stand_in = add(stand_in);
            start_of_slots = slice(open.back().slot_start(), offset_of(stand_in));
            slots = min(op->extent, Variable::make(Int(32), nested_slots));
        }
        loops.push_back(loop);
        return loop_over_slots(op, loop, start_of_slots, slots, visited.as<For>()->body);
    }

    Stmt visit(const Allocate *op) override {
        if (!is_pooled_on_host(marks, op)) {
            return ContextMutator::visit(op);
        }
        Allocation allocation;
        allocation.name = fresh_name("allocation");
        std::tie(allocation.func, allocation.mark) = *find_mark(marks, op);
        allocation.type = op->type;
        allocation.padding = op->padding;
        allocation.declared = {int64(1), context};
        for (const Expr &extent : op->extents) {
            allocation.declared.value = allocation.declared.value * int64(extent);
        }
        allocation.lifetime = {now++, -1};
        const size_t id = add(allocation);
        const ScopedBinding<size_t> binding(captured, op->name, id);
        const Stmt body = mutate(op->body);
        if (allocations[id].lifetime.last < 0) {
            allocations[id].lifetime.last = now++;
        }
        return LetStmt::make(op->name, slice(open.back().slot_start(), offset_of(allocation)), body);
    }

    Stmt visit(const Free *op) override {
        if (!captured.contains(op->name)) {
            return op;
        }
        allocations[captured.get(op->name)].lifetime.last = now++;
        return Evaluate::make(0);
    }

    /** The branches of an async stage run at the same time. */
    Stmt visit(const Fork *op) override {
        const size_t first = allocations.size();
        const int start = now++;
        Stmt fork = ContextMutator::visit(op);
        for (size_t id = first; id < allocations.size(); id++) {
            allocations[id].lifetime = {start, now};
        }
        now++;
        return fork;
    }

    size_t add(const Allocation &allocation) {
        allocations.push_back(allocation);
        open.back().members.push_back(allocations.size() - 1);
        return allocations.size() - 1;
    }

    const Marks &marks;
    const Lease &lease;
    std::vector<TaskLoop> open;
    Scope<size_t> captured;
    int now = 0;
};

Version pack_slot(const TaskLoop &loop, const std::vector<Allocation> &allocations, Estimator &estimator) {
    std::vector<PackingItem> items;
    for (const size_t id : loop.members) {
        const Allocation &allocation = allocations[id];
        items.push_back({id, allocation.lifetime, estimator.elements(allocation.size) * allocation.type.bytes(),
                         runtime::slice_alignment});
    }
    Arena arena;
    arena.members = pack(items);
    return {{}, {arena}};
}

/** Halide checked this when it made the allocations. */
Stmt check_indices_fit(const std::vector<Allocation> &allocations) {
    std::vector<Stmt> checks;
    for (const Allocation &allocation : allocations) {
        const Expr fits = allocation.func.empty() ? const_true() : simplify(allocation.size.count <= INT32_MAX);
        if (!is_const_one(fits)) {
            checks.push_back(fail_unless(
                fits, halide_error_code_buffer_allocation_too_large,
                {"a task's slice of " + allocation.func + " has 2^31 elements or more. Use smaller tiles."}));
        }
    }
    return sequence(checks);
}

class ExpandTasks : public ContextMutator {
public:
    ExpandTasks(const Marks &all, const Options &chosen, LaunchRecords listener)
        : marks(all), options(chosen), records(listener) {}

    int shares = 0;

private:
    using ContextMutator::visit;

    Stmt visit(const Fork *op) override {
        const auto in_branch = [&](const Stmt &branch) {
            const ScopedValue<std::optional<int>> scoped(branch_share, unassigned);
            return mutate(branch);
        };
        const Stmt first = in_branch(op->first);
        return Fork::make(first, in_branch(op->rest));
    }

    Stmt visit(const For *op) override {
        if (!is_on_host(op)) {
            return op;
        }
        if (op->for_type != ForType::Parallel) {
            return ContextMutator::visit(op);
        }
        const Lease lease(DeviceAPI::Host);
        CaptureTasks capture(op, marks, lease);
        Stmt loop = capture.mutate(Stmt(op));
        if (capture.loops.empty()) {
            return op;
        }
        const LaunchRecord record = plan_launch(op, capture);
        if (records != nullptr) {
            records->push_back(record);
        }
        loop = LetStmt::make(capture.pool, reinterpret(Handle(), lease.memory()), loop);
        loop = record.bindings.wrap(lease.acquire(record.requests.front(), loop));
        loop = sequence({check_indices_fit(record.allocations), loop});
        return IfThenElse::make(op->extent > 0, lease.open(measure_on_host(record.allocations, loop)));
    }

    LaunchRecord plan_launch(const For *op, const CaptureTasks &capture) {
        LaunchRecord record;
        record.host = context;
        record.allocations = capture.allocations;
        Estimator estimator(context);
        std::set<std::string> funcs;
        for (Allocation &allocation : record.allocations) {
            if (!allocation.func.empty()) {
                allocation.size = size_of(allocation, capture.scratch, context, estimator);
                funcs.insert(allocation.func);
            }
            record.plan.rules.push_back(Rule::AskedForPool);
        }
        LeaseRequest request;
        request.launch = stage_of(op);
        request.funcs = list_names(funcs);
        request.blocks = op->extent;
        request.threads = call_extern(Int(32), "halide_get_num_threads", {});
        request.slot_bytes = capture.loops.back().slot_bytes();
        request.max_slots = options.max_slots;
        request.budget = options.max_pool_bytes;
        request.runs_in_query = acquires_pool(op);
        if (branch_share) {
            if (branch_share == unassigned) {
                branch_share = shares++;
            }
            request.share = *branch_share;
            request.shares = Variable::make(Int(32), shares_name);
        }
        record.requests = {request};
        lay_out_slots(capture, record, estimator);
        return record;
    }

    /** Defines the offsets and sizes that CaptureTasks referred to. The record gets one version,
     * with an arena for each loop. */
    void lay_out_slots(const CaptureTasks &capture, LaunchRecord &record, Estimator &estimator) const {
        std::vector<Version> slots;
        for (const TaskLoop &loop : capture.loops) {
            slots.push_back(pack_slot(loop, record.allocations, estimator));
        }
        const auto lay_out_with = [&](const Expr &nested_slots) {
            std::vector<Expr> counts = counts_of(record.allocations);
            std::vector<Layout> layouts;
            for (size_t i = 0; i < slots.size(); i++) {
                layouts.push_back(lay_out(slots[i], record.allocations, counts, 1, record.bindings));
                if (i + 1 < slots.size()) {
                    counts[capture.loops[i].stand_in] = layouts.back().slot_bytes * nested_slots;
                }
            }
            return layouts;
        };
        const LeaseRequest &request = record.requests.front();
        if (slots.size() > 1) {
            Expr nested =
                record.bindings.bind("nested", call_extern(Int(32), "spillway_nested_slots",
                                                           {request.blocks, request.threads, options.max_slots}));
            if (options.max_pool_bytes > 0) {
                nested =
                    select(lay_out_with(nested).back().slot_bytes <= int64(options.max_pool_bytes) / request.shares,
                           nested, 1);
            }
            record.bindings.define(capture.nested_slots, nested);
        }
        const std::vector<Layout> layouts = lay_out_with(Variable::make(Int(32), capture.nested_slots));
        record.plan.versions = {Version()};
        record.layouts = {Layout{{}, int64(0), layouts.back().slot_bytes}};
        for (size_t i = 0; i < slots.size(); i++) {
            const Arena &arena = slots[i].arenas.front();
            for (size_t m = 0; m < arena.members.size(); m++) {
                record.bindings.define(record.allocations[arena.members[m].id].name + ".offset",
                                       layouts[i].arenas.front().slices[m].offset);
            }
            record.bindings.define(capture.loops[i].name + ".slot_bytes", layouts[i].slot_bytes);
            record.plan.versions.front().arenas.push_back(arena);
            record.layouts.front().arenas.push_back(layouts[i].arenas.front());
        }
    }

    const Marks &marks;
    const Options &options;
    LaunchRecords records;
    /** The part of the budget and the workspace that this branch of an async stage has; empty outside any. */
    std::optional<int> branch_share;
    static constexpr int unassigned = -1;
};

}  // namespace

bool is_pooled_on_host(const Marks &marks, const Allocate *allocation) {
    const Marks::value_type *mark = find_mark(marks, allocation);
    return mark != nullptr && is_global(mark->second.requested);
}

Stmt expand_tasks(const Stmt &pipeline, const Marks &marks, const Options &options, LaunchRecords records) {
    ExpandTasks expand(marks, options, records);
    const Stmt expanded = expand.mutate(pipeline);
    for (size_t i = 0; records != nullptr && i < records->size(); i++) {
        (*records)[i].host = with_let((*records)[i].host, shares_name, expand.shares);
    }
    return expand.shares > 0 ? LetStmt::make(shares_name, expand.shares, expanded) : expanded;
}

}  // namespace spillway::lowering
