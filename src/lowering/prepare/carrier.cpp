#include "lowering/prepare/carrier.h"

#include <algorithm>

#include "lowering/ir/changed_lets.h"

namespace spillway::lowering {
namespace {

// Users see this name in Halide's error if they compile an enabled Func without its pass.
const char *const opaque_one = "spillway_enable_must_be_called_on_the_final_pipeline";
const char *const carrier_tag = "spillway";

class RevealSizes : public InlineChangedLets {
    using InlineChangedLets::visit;

    Expr visit(const Call *op) override {
        if (op->name == opaque_one) {
            return 1;
        }
        Expr result = IRMutator::visit(op);
        const Call *call = Call::as_intrinsic(result, {Call::return_second});
        return call != nullptr && is_const(call->args[0]) ? call->args[1] : result;
    }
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

class DropUnusedIntegers : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Variable *op) override {
        used.insert(op->name);
        return op;
    }

    Stmt visit(const LetStmt *op) override {
        Stmt body = mutate(op->body);
        const bool is_unused = used.count(op->name) == 0 && op->value.type() == Int(32) && is_pure(op->value);
        return is_unused ? body : LetStmt::make(op->name, mutate(op->value), body);
    }

    std::set<std::string> used;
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

/** The simplifier turns any product with an overflow into that overflow, so nothing of the size is
 * left to carry. No stride depends on the outermost dimension, and our pass removes the allocation. */
void forget_size(Function &func) {
    func.schedule().storage_dims().back().alignment =
        Call::make(Int(32), Call::signed_integer_overflow, {0}, Call::Intrinsic);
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

Stmt drop_sizes_of_lanes(const Stmt &pipeline) {
    const bool has_lanes = contains<For>(pipeline, [](const For *op) { return op->for_type == ForType::GPULane; });
    return has_lanes ? DropUnusedIntegers().mutate(pipeline) : pipeline;
}

Stmt detach_carriers(const Stmt &pipeline, const Marks &marks) {
    return DetachCarriers(marks).mutate(pipeline);
}

}  // namespace spillway::lowering
