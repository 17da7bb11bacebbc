#include "lowering/prepare/carrier.h"

#include <algorithm>

namespace spillway::lowering {
namespace {

// Users see this name in Halide's error if they compile an enabled Func without its pass.
const char *const opaque_one = "spillway_enable_must_be_called_on_the_final_pipeline";
const char *const true_extent = "spillway_true_extent";
const char *const some_extent = "spillway_some_extent";
const char *const carrier_tag = "spillway";

class RevealSizes : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        if (op->name == opaque_one) {
            return 1;
        }
        if (op->name == some_extent) {
            return Call::make(op->type, op->name, {}, op->call_type);  // a new node, so that a let of it is put back
        }
        if (const Call *kept = op->is_intrinsic(Call::return_second) ? op->args[0].as<Call>() : nullptr;
            kept != nullptr && kept->name == true_extent) {
            return mutate(kept->args[0]);
        }
        Expr result = IRMutator::visit(op);
        const Call *call = Call::as_intrinsic(result, {Call::return_second});
        return call != nullptr && is_const(call->args[0]) ? call->args[1] : result;
    }

    /** Halide checks the bounds that forget_size gave, and a kernel can't assert. */
    Stmt visit(const AssertStmt *op) override {
        const bool is_ours =
            contains<Call>(op->condition, [](const Call *call) { return call->name == true_extent; }) ||
            expr_uses_vars(op->condition, inlined);
        const bool checks_bound = contains<Call>(
            op->message, [](const Call *call) { return call->name == "halide_error_storage_bound_too_small"; });
        return is_ours && checks_bound ? Evaluate::make(0) : IRMutator::visit(op);
    }

    Expr visit(const Variable *op) override {
        const Expr *value = inlined.find(op->name);
        return value != nullptr ? *value : op;
    }

    /** Halide hoists parts of a size into lets. Put them back, so that a constant size is seen as one. */
    Stmt visit(const LetStmt *op) override {
        const Expr value = mutate(op->value);
        if (value.same_as(op->value) || !is_pure(value) || contains<Load>(value)) {
            return LetStmt::make(op->name, value, mutate(op->body));
        }
        const ScopedBinding<Expr> binding(inlined, op->name, simplify(value));
        return mutate(op->body);
    }

    Scope<Expr> inlined;
};

class DetachCarriers : public IRMutator {
public:
    explicit DetachCarriers(const Marks &all) : marks(all) {}

private:
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        return is_gpu(op->for_type) ? op : IRMutator::visit(op);
    }

    Stmt visit(const Allocate *op) override {
        const Marks::value_type *mark = find_mark(marks, op);
        if (mark == nullptr || is_private(mark->second.requested)) {
            return IRMutator::visit(op);
        }
        std::vector<Expr> extents;
        for (const Expr &extent : op->extents) {
            extents.push_back(simplify(extent));
        }
        return Allocate::make(op->name, op->type, Halide::MemoryType::Auto, extents, op->condition, mutate(op->body),
                              op->new_expr, op->free_function, op->padding);
    }

    const Marks &marks;
};

/** Halide rounds a small Stack allocation up to a constant bound, however loose. Aligning its
 * outermost dimension to a 1 that Halide can't see through keeps the exact size, and no stride changes. */
void hide_size(Function &func) {
    std::vector<StorageDim> &dims = func.schedule().storage_dims();
    if (!dims.empty()) {
        const Expr one = Call::make(Int(32), opaque_one, {}, Call::PureExtern);
        Expr &alignment = dims.back().alignment;
        alignment = alignment.defined() ? alignment * one : one;
    } else if (!func.has_extern_definition()) {
        // A scalar has no size to hide, but it too must fail to build without our pass.
        Expr &value = func.definition().values().front();
        const Expr call = Call::make(Int(32), opaque_one, {}, Call::Extern);
        value = Call::make(value.type(), Call::return_second, {call, value}, Call::PureIntrinsic);
    }
}

/** Bounds each dimension by its own extent, in a form that interval analysis takes for a fixed unknown.
 * Folding would change that extent behind our back, so the Func no longer slides. */
void forget_size(Function &func) {
    FuncSchedule &schedule = func.schedule();
    schedule.store_level() = schedule.hoist_storage_level() = schedule.compute_level();
    for (StorageDim &dim : schedule.storage_dims()) {
        dim.fold_factor = Expr();
        const Expr extent = Variable::make(Int(32), func.name() + "." + dim.var + ".extent_realized");
        dim.bound = Call::make(
            Int(32), Call::return_second,
            {call_extern(Int(32), true_extent, {extent}), Call::make(Int(32), some_extent, {}, Call::PureExtern)},
            Call::PureIntrinsic);
    }
}

}  // namespace

bool is_global(Halide::MemoryType type) {
    return type == MemoryType::Global || type == MemoryType::GlobalContiguous || type == MemoryType::GlobalInterleaved;
}

bool is_private(Halide::MemoryType type) {
    return type == Halide::MemoryType::Stack || type == Halide::MemoryType::Register;
}

void attach_carrier(Function &func, Level level, bool forgets_size) {
    // Halide's fusion of GPU threads merges every kind of allocation but Stack and Register.
    Halide::MemoryType &memory = func.schedule().memory_type();
    if (is_private(memory)) {
        return;
    }
    memory = level == Level::Task ? Halide::MemoryType::Heap : Halide::MemoryType::Stack;
    func.add_trace_tag(carrier_tag);
    if (forgets_size) {
        forget_size(func);
    } else if (level == Level::Block) {
        hide_size(func);
    }
}

bool is_forgotten(const Expr &size) {
    return contains<Call>(size, [](const Call *op) { return op->name == some_extent; });
}

bool has_carrier(const Function &func) {
    const std::vector<std::string> &tags = func.get_trace_tags();
    return std::find(tags.begin(), tags.end(), carrier_tag) != tags.end();
}

bool stores_func(const std::string &buffer) {
    // A Func's name has no dot. Halide appends numbers for Tuple elements and for each allocation in
    // a kernel, and words for its own bookkeeping.
    return buffer.find_first_not_of(".0123456789", buffer.find('.')) == std::string::npos;
}

const Marks::value_type *find_mark(const Marks &marks, const Allocate *allocation) {
    const bool has_own_memory = allocation->new_expr.defined() || is_const_zero(allocation->condition);
    const auto mark = marks.find(allocation->name.substr(0, allocation->name.find('.')));
    const bool is_ours = mark != marks.end() && mark->second.reason_to_leave.empty();
    return stores_func(allocation->name) && !has_own_memory && is_ours ? &*mark : nullptr;
}

Stmt reveal_sizes(const Stmt &pipeline) {
    return RevealSizes().mutate(pipeline);
}

Stmt detach_carriers(const Stmt &pipeline, const Marks &marks) {
    return DetachCarriers(marks).mutate(pipeline);
}

}  // namespace spillway::lowering
