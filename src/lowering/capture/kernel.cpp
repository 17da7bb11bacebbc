#include "lowering/capture/kernel.h"

#include <algorithm>

#include "lowering/capture/atomics.h"
#include "lowering/capture/timeline.h"

namespace spillway::lowering {
namespace {

Expr element_count(const Allocate *op) {
    Expr count = 1;
    for (const Expr &extent : op->extents) {
        count = count * extent;
    }
    return simplify(count);
}

class CaptureKernel : public ContextMutator {
public:
    CaptureKernel(Kernel &result, const Marks &all, const Options &chosen)
        : ContextMutator(result.scratch), kernel(result), marks(all), options(chosen) {}

    Timeline timeline;

private:
    using ContextMutator::visit;

    Stmt visit(const For *op) override {
        if (is_gpu(op->for_type)) {
            const bool is_block = op->for_type == ForType::GPUBlock;
            (is_block ? kernel.blocks : kernel.threads).push_back({op->name, op->extent, op->for_type});
            const ScopedValue<Level> scoped(level, is_block ? Level::Block : Level::Thread);
            return ContextMutator::visit(op).as<For>()->body;
        }
        timeline.next_statement();
        const size_t begin = timeline.begin_loop();
        Stmt loop = ContextMutator::visit(op);
        timeline.end_loop(begin);
        return loop;
    }

    Stmt visit(const Allocate *op) override {
        if (op->memory_type == Halide::MemoryType::GPUShared) {
            kernel.stock_shared.push_back(Allocate::make(op->name, op->type, op->memory_type,
                                                         {with_lets(op->extents.front(), context)}, op->condition,
                                                         Evaluate::make(0)));
            return mutate(op->body);
        }
        const Marks::value_type *mark = find_mark(marks, op);
        if (mark == nullptr) {
            const std::string func = op->name.substr(0, op->name.find('.'));
            if (stores_func(op->name) && marks.count(func) == 0) {
                note_private(func, op, element_count(op));
            }
            return ContextMutator::visit(op);
        }
        const Expr count = mark->second.is_size_forgotten ? Expr() : trusted_count(op);
        if (level == Level::Thread && stays_private(op, count, mark->second)) {
            note_private(mark->first, op, count);
            return Allocate::make(op->name, op->type, op->memory_type, {count}, op->condition, mutate(op->body), Expr(),
                                  "", op->padding);
        }
        Allocation allocation;
        allocation.name = fresh_name("allocation");
        allocation.func = mark->first;
        allocation.mark = mark->second;
        allocation.type = op->type;
        allocation.level = level;
        allocation.declared = {count, context};
        allocation.padding = op->padding;
        kernel.allocations.push_back(allocation);
        const ScopedBinding<size_t> binding(captured, op->name, kernel.allocations.size() - 1);
        return mutate(op->body);
    }

    /** A lane's size may use names that are not defined there: see drop_sizes_of_lanes. */
    Expr trusted_count(const Allocate *op) const {
        const Expr count = element_count(op);
        const bool is_in_lanes = !kernel.threads.empty() && kernel.threads.back().type == ForType::GPULane;
        return is_in_lanes && !is_const(count) ? Expr() : count;
    }

    /** Stock Halide keeps any that is of fixed size. */
    bool stays_private(const Allocate *op, const Expr &count, const Mark &mark) const {
        if (!count.defined() || !is_positive_const(count)) {
            return false;
        }
        return is_private(mark.requested) ||
               (mark.requested == Halide::MemoryType::Auto &&
                *as_const_int(count) * op->type.bytes() <= most_private_bytes(kernel.api, options));
    }

    /** The elements of a Tuple are live together, and the allocations of a Func's several sites are not. */
    void note_private(const std::string &func, const Allocate *op, const Expr &count) {
        int64_t &bytes = private_elements[op->name.substr(0, op->name.rfind('.'))];
        const int64_t more = std::max<int64_t>(as_const_int(count).value_or(0) * op->type.bytes() - bytes, 0);
        bytes += more;
        kernel.registers[func] += more;
    }

    Stmt visit(const Free *op) override {
        return captured.contains(op->name) || kernel.is_stock_shared(op->name) ? Evaluate::make(0) : op;
    }

    Stmt visit(const ProducerConsumer *op) override {
        if (op->is_producer) {
            kernel.computed.insert(op->name);
        }
        if (const auto mark = marks.find(op->name); mark != marks.end() && !mark->second.reason_to_leave.empty()) {
            kernel.left_to_halide.emplace(op->name, mark->second.reason_to_leave);
        }
        return ContextMutator::visit(op);
    }

    Expr visit(const Load *op) override {
        const size_t *id = captured.find(op->name);
        if (id == nullptr) {
            return ContextMutator::visit(op);
        }
        return Load::make(op->type, record(*id, op->index, op->alignment, false), mutate(op->index), op->image,
                          op->param, mutate(op->predicate), op->alignment);
    }

    Stmt visit(const Store *op) override {
        timeline.next_statement();
        const size_t *id = captured.find(op->name);
        if (id == nullptr) {
            return ContextMutator::visit(op);
        }
        if (in_atomic) {
            kernel.allocations[*id].is_atomic = true;
            kernel.allocations[*id].needs_compare_and_swap |= !is_integer_add(op, captured);
        }
        return Store::make(record(*id, op->index, op->alignment, true), mutate(op->value), mutate(op->index), op->param,
                           mutate(op->predicate), op->alignment);
    }

    Stmt visit(const LetStmt *op) override {
        timeline.next_statement();
        return ContextMutator::visit(op);
    }

    Stmt visit(const IfThenElse *op) override {
        timeline.next_statement();
        return ContextMutator::visit(op);
    }

    Stmt visit(const Atomic *op) override {
        const ScopedValue<bool> scoped(in_atomic, true);
        return ContextMutator::visit(op);
    }

    Expr visit(const Call *op) override {
        if (op->is_intrinsic(Call::gpu_thread_barrier)) {
            timeline.barrier();
        }
        if (op->is_intrinsic(Call::prefetch) && expr_uses_vars(op, captured)) {
            return make_zero(op->type);  // only a hint, and its address is about to change
        }
        return ContextMutator::visit(op);
    }

    std::string record(size_t id, const Expr &index, ModulusRemainder alignment, bool is_store) {
        Allocation &allocation = kernel.allocations[id];
        allocation.accesses.push_back({{index, context}, is_store});
        timeline.access(id);
        if (strided_ramp_base(index).defined()) {
            const int lanes = index.type().lanes();
            allocation.widest_lanes = std::max(allocation.widest_lanes, lanes);
            if (is_power_of_two(lanes) && is_aligned(alignment, lanes)) {
                allocation.aligned_lanes = std::max(allocation.aligned_lanes, lanes);
            }
        }
        return allocation.name;
    }

    Kernel &kernel;
    const Marks &marks;
    const Options &options;
    Scope<size_t> captured;
    std::map<std::string, int64_t> private_elements;
    Level level = Level::Block;
    bool in_atomic = false;
};

}  // namespace

Stmt Kernel::whole_body() const {
    Stmt whole = body;
    for (const Accumulator &each : accumulators) {
        whole = Allocate::make(each.name, each.type, Halide::MemoryType::Register, {each.elements}, const_true(),
                               Block::make(whole, Free::make(each.name)));
    }
    return whole;
}

Expr Kernel::block_count() const {
    Expr count = int64(1);
    for (const GridLoop &loop : blocks) {
        count = count * int64(loop.extent);
    }
    return simplify(count);
}

Expr Kernel::thread_count() const {
    Expr count = 1;
    for (const GridLoop &loop : threads) {
        count = count * loop.extent;
    }
    return simplify(count);
}

Expr Kernel::narrow_block_count() const {
    Expr count = 1;
    for (const GridLoop &loop : blocks) {
        count = count * loop.extent;
    }
    return count;
}

Expr Kernel::thread_index() const {
    Expr index = 0;
    for (const GridLoop &loop : threads) {
        index = index * loop.extent + Variable::make(Int(32), loop.name);
    }
    return simplify(index);
}

Expr Kernel::stock_shared_bytes() const {
    Expr bytes = int64(0);
    for (const Stmt &each : stock_shared) {
        bytes += int64(each.as<Allocate>()->extents.front()) * each.as<Allocate>()->type.bytes();
    }
    return simplify(bytes);
}

bool Kernel::is_stock_shared(const std::string &buffer) const {
    return std::any_of(stock_shared.begin(), stock_shared.end(),
                       [&](const Stmt &each) { return each.as<Allocate>()->name == buffer; });
}

int64_t most_private_bytes(DeviceAPI api, const Options &options) {
    // A GPU's driver sets private memory aside for every thread that the device can hold, which on an H100 is a
    // gigabyte at this size.
    return has_driver(api) && options.automatic_spill ? 4096 : INT64_MAX;
}

Kernel capture_kernel(const For *outermost, const Marks &marks, const Options &options) {
    Kernel kernel;
    kernel.name = stage_of(outermost->name);
    kernel.api = outermost->device_api;
    kernel.scratch = scratch_of(outermost);
    CaptureKernel capture(kernel, marks, options);
    kernel.body = capture.mutate(expose_atomic_adds(outermost));
    for (size_t id = 0; id < kernel.allocations.size(); id++) {
        kernel.allocations[id].lifetime = capture.timeline.lifetime(id, kernel.allocations[id]);
    }
    return kernel;
}

}  // namespace spillway::lowering
