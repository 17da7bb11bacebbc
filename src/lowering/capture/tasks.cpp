#include "lowering/capture/tasks.h"

#include "lowering/capture/launches.h"

namespace spillway::lowering {
namespace {

class CaptureTasks : public ContextMutator {
public:
    CaptureTasks(Tasks &result, const Marks &all)
        : ContextMutator(result.scratch), allocations(result.allocations), loops(result.loops), marks(all) {}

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
        const Stmt visited = ContextMutator::visit(op);
        TaskLoop loop = open.back();
        open.pop_back();
        loop.loop = visited;
        if (!loop.members.empty()) {
            if (!open.empty()) {
                Allocation stand_in;
                stand_in.name = loop.name;
                stand_in.type = UInt(8);
                stand_in.lifetime = {start, now++};
                loop.stand_in = add(stand_in);
            }
            loops.push_back(loop);
        }
        return loop.loop;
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
        return LetStmt::make(op->name, Variable::make(Handle(), allocation.name), body);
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

    std::vector<Allocation> &allocations;
    std::vector<TaskLoop> &loops;
    const Marks &marks;
    std::vector<TaskLoop> open;
    Scope<size_t> captured;
    int now = 0;
};

}  // namespace

Tasks capture_tasks(const For *outermost, const Marks &marks) {
    Tasks tasks;
    tasks.name = stage_of(outermost->name);
    tasks.count = outermost->extent;
    tasks.scratch = scratch_of(outermost);
    tasks.body = CaptureTasks(tasks, marks).mutate(Stmt(outermost));
    return tasks;
}

}  // namespace spillway::lowering
