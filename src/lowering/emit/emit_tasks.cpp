#include "lowering/emit/emit.h"

#include "lowering/emit/measure.h"
#include "lowering/plan/plan.h"

namespace spillway::lowering {
namespace {

/** Halide's IR has no `while`, so a slot makes a fixed number of attempts to claim a task: this
 * many times its fair share, which is enough to balance uneven tasks. */
constexpr int claims_per_fair_share = 4;

Expr slice(const Expr &base, const Expr &offset) {
    return call_extern(Handle(), "spillway_slice", {base, offset});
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

class UseSlots : public IRMutator {
public:
    UseSlots(const Tasks &captured, Expr memory, Expr outer_slots)
        : tasks(captured), pool(std::move(memory)), slots(std::move(outer_slots)) {}

private:
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        const auto loop = std::find_if(tasks.loops.begin(), tasks.loops.end(),
                                       [&](const TaskLoop &each) { return each.loop.get() == op; });
        if (loop == tasks.loops.end()) {
            return IRMutator::visit(op);
        }
        const bool is_nested = slot_start.defined();
        const Expr first_slot = is_nested ? slice(slot_start, offset_of(tasks.allocations[loop->stand_in])) : pool;
        const Expr count = is_nested ? min(op->extent, Variable::make(Int(32), tasks.nested_slots)) : slots;
        const ScopedValue<Expr> scoped(slot_start, Variable::make(Handle(), loop->name + ".slot_start"));
        return loop_over_slots(op, *loop, first_slot, count, mutate(op->body));
    }

    Expr visit(const Variable *op) override {
        for (const Allocation &allocation : tasks.allocations) {
            if (allocation.name == op->name) {
                return slice(slot_start, offset_of(allocation));
            }
        }
        return op;
    }

    const Tasks &tasks;
    const Expr pool, slots;
    Expr slot_start;  // of the innermost loop around the node being visited
};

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

}  // namespace

Stmt emit_tasks(const Tasks &tasks, const LaunchRecord &record) {
    const LeaseHandle lease(DeviceAPI::Host);
    const std::string pool = fresh_name("pool");
    LeaseRequest request = record.variants.front().request;
    request.runs_in_query = acquires_pool(tasks.body);

    Stmt loop = UseSlots(tasks, Variable::make(Handle(), pool), lease.slots()).mutate(tasks.body);
    loop = LetStmt::make(pool, reinterpret(Handle(), lease.memory()), loop);
    loop = lease.choose(record, record.bindings.wrap(lease.acquire(request, loop)));
    loop = sequence({check_indices_fit(record.allocations), loop});
    return IfThenElse::make(tasks.count > 0, measure_on_host(record.allocations, record.lengths, loop));
}

}  // namespace spillway::lowering
