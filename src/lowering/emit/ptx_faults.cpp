#include "lowering/emit/workarounds.h"

#include "lowering/ir/barriers.h"

namespace spillway::lowering {
namespace {

const auto is_byte = [](const auto *op) { return op->type.bits() == 8; };

/** Halide aligns a thread's array to its element, but accesses it as if it were aligned to its vectors.
 * The type of an Allocate decides only its size and alignment. */
class AlignPrivateArrays : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const Allocate *op) override {
        const bool has_vectors =
            contains<Load>(op->body,
                           [&](const Load *load) { return load->name == op->name && load->type.is_vector(); }) ||
            contains<Store>(op->body, [&](const Store *store) {
                return store->name == op->name && store->value.type().is_vector();
            });
        if (op->memory_type == Halide::MemoryType::GPUShared || !has_vectors) {
            return IRMutator::visit(op);
        }
        const Type widest = UInt(32, 4);
        const int widest_bytes = widest.bytes() * widest.lanes();
        const int bytes = op->constant_allocation_size() * op->type.bytes() * op->type.lanes();
        return Allocate::make(op->name, widest, op->memory_type, {(bytes + widest_bytes - 1) / widest_bytes},
                              op->condition, mutate(op->body));
    }
};

/** Halide rounds a loop over lanes up to a power of two, and has the extra lanes skip its whole body, barriers
 * included. Here they skip only what is between the barriers, and follow lane 0 from one to the next. */
class BringIdleLanesToBarriers : public StretchMutator {
    using StretchMutator::visit;

    Stmt rewrite(const Stmt &stretch) override {
        return is_active.defined() ? IfThenElse::make(is_active, stretch) : stretch;
    }

    Stmt visit(const For *op) override {
        const ScopedValue<std::string> scoped(lane, op->for_type == ForType::GPULane ? op->name : lane);
        return StretchMutator::visit(op);
    }

    Stmt visit(const IfThenElse *op) override {
        if (is_active.defined() || op->else_case.defined() || !expr_uses_var(op->condition, lane)) {
            return StretchMutator::visit(op);
        }
        const std::string name = fresh_name("is_active");
        const ScopedValue<Expr> scoped(is_active, Variable::make(Bool(), name));
        const Stmt body =
            LetStmt::make(lane, select(is_active, Variable::make(Int(32), lane), 0), mutate(op->then_case));
        return IfThenElse::make(substitute(lane, 0, op->condition), LetStmt::make(name, op->condition, body));
    }

    std::string lane;
    Expr is_active;
};

/** LLVM zero-extends both sides of a signed comparison of two packed bytes. It packs scalars too, and turns
 * comparisons of widened or biased bytes into that one, as well as the sign of their difference. So one side of a
 * comparison, and each byte that is widened, gets an xor with a zero that it can't see. */
class HideByteComparisons : public IRMutator {
public:
    explicit HideByteComparisons(Expr unknown) : zero(std::move(unknown)) {}

    /** In a loop, a load can see a store that comes after it. */
    Stmt hide(const Stmt &launch) {
        for (;;) {
            const size_t known = widened_bytes.size();
            Stmt hidden = mutate(launch);
            if (widened_bytes.size() == known) {
                return hidden;
            }
        }
    }

private:
    using IRMutator::visit;

    bool may_be_a_byte(const Expr &e) const {
        const auto loads_one = [&](const Load *op) {
            return op->type.bits() == 8 || widened_bytes.count({op->name, op->type.bits()}) != 0;
        };
        return contains<Load>(e, loads_one) || contains<Cast>(e, is_byte) || contains<Call>(e, is_byte) ||
               contains<Variable>(e, [&](const Variable *op) { return bytes.contains(op->name); });
    }

    template<typename LetNode>
    auto visit_let(const LetNode *op) -> decltype(op->body) {
        const Expr value = mutate(op->value);
        const ScopedBinding<> bound(may_be_a_byte(op->value), bytes, op->name);
        const ScopedBinding<> plain(!may_be_signed_byte(op->value), unbiased, op->name);
        return LetNode::make(op->name, value, mutate(op->body));
    }

    template<typename Comparison>
    Expr visit_comparison(const Comparison *op) {
        if (!may_be_a_byte(op->a) || !may_be_a_byte(op->b) || op->a.type().is_bool()) {
            return IRMutator::visit(op);
        }
        const Type type = op->a.type().with_bits(std::max(op->a.type().bits(), 16));
        return Comparison::make(hidden(type, op->a), cast(type, mutate(op->b)));
    }

    Expr hidden(Type type, const Expr &e) {
        const Type bits = type.with_code(Type::UInt);
        return reinterpret(type, reinterpret(bits, cast(type, mutate(e))) ^ cast(bits, zero));
    }

    /** An unsigned byte may be a signed one with a bias, unless it is straight from memory or is a quotient. */
    bool may_be_signed_byte(const Expr &e) const {
        const Variable *variable = e.as<Variable>();
        const Cast *narrowed = e.as<Cast>();
        const bool has_no_bias = e.as<Load>() != nullptr ||
                                 (narrowed != nullptr && narrowed->value.as<Div>() != nullptr) ||
                                 (variable != nullptr && unbiased.contains(variable->name));
        return e.type().bits() == 8 && (e.type().is_int() || !has_no_bias);
    }

    Expr visit(const Cast *op) override {
        return may_be_signed_byte(op->value) && op->type.bits() > 8 ? hidden(op->type, op->value)
                                                                    : IRMutator::visit(op);
    }

    Expr visit(const Call *op) override {
        if (op->is_intrinsic(Call::widening_sub) && may_be_signed_byte(op->args[0])) {
            return hidden(op->type, op->args[0]) - cast(op->type, mutate(op->args[1]));
        }
        return IRMutator::visit(op);
    }

    Stmt visit(const Store *op) override {
        if (may_be_a_byte(op->value)) {
            widened_bytes.emplace(op->name, op->value.type().bits());
        }
        return IRMutator::visit(op);
    }

    Expr visit(const Let *op) override {
        return visit_let(op);
    }

    Stmt visit(const LetStmt *op) override {
        return visit_let(op);
    }

    Expr visit(const LT *op) override {
        return visit_comparison(op);
    }

    Expr visit(const LE *op) override {
        return visit_comparison(op);
    }

    Expr visit(const GT *op) override {
        return visit_comparison(op);
    }

    Expr visit(const GE *op) override {
        return visit_comparison(op);
    }

    const Expr zero;
    Scope<> bytes, unbiased;
    /** Where bytes may be stored, by buffer and width. LLVM can hand a stored value straight to a load. */
    std::set<std::pair<std::string, int>> widened_bytes;
};

}  // namespace

Stmt avoid_ptx_faults(const Stmt &launch, DeviceAPI api) {
    if (api != DeviceAPI::CUDA) {
        return launch;
    }
    Stmt mended = BringIdleLanesToBarriers().mutate(AlignPrivateArrays().mutate(launch));
    if (!contains<Load>(launch, is_byte) && !contains<Cast>(launch, is_byte)) {
        return mended;
    }
    // Defined on the host, it becomes an argument.
    const std::string zero = fresh_name("zero");
    return LetStmt::make(zero, make_zero(UInt(64)), HideByteComparisons(Variable::make(UInt(64), zero)).hide(mended));
}

}  // namespace spillway::lowering
