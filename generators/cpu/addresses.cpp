// share_addresses, of tuning.h. It rewrites each index as a 64-bit sum of terms plus a constant. Accesses that differ
// only in the constant then visibly have one base address, where Halide would hoist an address for each and run out of
// registers.

#include "cpu/tuning.h"

namespace spillway::sparse::stages {
namespace {

namespace ir = Halide::Internal;

/** An index as a sum of int64 terms, each with a factor, and a constant. */
struct AddressSum {
    std::vector<std::pair<Expr, int64_t>> terms;
    int64_t constant = 0;

    AddressSum &add(const AddressSum &other, int64_t factor) {
        for (const auto &[term, its_factor] : other.terms) {
            terms.emplace_back(term, its_factor * factor);
        }
        constant += other.constant * factor;
        return *this;
    }

    /** Without the constant. */
    Expr total(int64_t divisor = 1) const {
        Expr sum = ir::make_zero(Halide::Int(64));
        for (const auto &[term, factor] : terms) {
            sum += term * Expr(factor / divisor);
        }
        return sum;
    }
};

class FindLoads : public ir::IRVisitor {
public:
    FindLoads(const Expr &value, const std::set<std::string> &loaded) : loaded_names(loaded) {
        value.accept(this);
    }

    bool of_any = false;
    bool of_scratch = false;

private:
    using IRVisitor::visit;

    void visit(const ir::Load *op) override {
        of_any = true;
        of_scratch = of_scratch || !op->param.defined();
        IRVisitor::visit(op);
    }

    void visit(const ir::Variable *op) override {
        of_any = of_any || loaded_names.count(op->name) != 0;
    }

    const std::set<std::string> &loaded_names;
};

Expr rotate_left(const Expr &word, int bits) {
    return (word << bits) | (word >> (64 - bits));
}

class ShareAddresses : public ir::IRMutator {
public:
    explicit ShareAddresses(bool should_pin) : pins(should_pin) {}

private:
    using IRMutator::visit;

    /** Halide takes signed indices never to overflow, so they can be summed in any order and in 64 bits. */
    AddressSum sum_of(const Expr &index) {
        if (const std::optional<int64_t> constant = ir::as_const_int(index)) {
            return {{}, *constant};
        }
        if (const auto *add = index.as<ir::Add>()) {
            return sum_of(add->a).add(sum_of(add->b), 1);
        }
        if (const auto *subtract = index.as<ir::Sub>()) {
            return sum_of(subtract->a).add(sum_of(subtract->b), -1);
        }
        if (const auto *multiply = index.as<ir::Mul>(); multiply != nullptr && ir::as_const_int(multiply->b)) {
            return AddressSum().add(sum_of(multiply->a), ir::as_const_int(multiply->b).value_or(0));
        }
        if (const auto *shift = ir::Call::as_intrinsic(index, {ir::Call::shift_left});
            shift != nullptr && ir::as_const_uint(shift->args[1])) {
            return AddressSum().add(sum_of(shift->args[0]),
                                    int64_t{1} << ir::as_const_uint(shift->args[1]).value_or(0));
        }
        if (const auto *cast = index.as<ir::Cast>();
            cast != nullptr && cast->type.can_represent(cast->value.type()) && cast->value.type().bits() >= 32) {
            return sum_of(cast->value);
        }
        if (ir::Call::as_intrinsic(
                index, {ir::Call::widening_shift_left, ir::Call::widening_mul, ir::Call::widen_right_add}) != nullptr) {
            return sum_of(ir::lower_intrinsic(index.as<ir::Call>()));
        }
        const auto *variable = index.as<ir::Variable>();
        const AddressSum *known = variable != nullptr ? sums.find(variable->name) : nullptr;
        return known != nullptr ? *known : AddressSum{{{Halide::cast<int64_t>(mutate(index)), 1}}, 0};
    }

    template<typename Let>
    auto visit_let(const Let *op) {
        const FindLoads loads(op->value, loaded_names);
        if (loads.of_any) {
            loaded_names.insert(op->name);
        }
        // Scratch may have changed by the time that the sum is used.
        const bool is_index = op->value.type() == Halide::Int(32) || op->value.type() == Halide::Int(64);
        const AddressSum sum = is_index && !loads.of_scratch ? sum_of(op->value) : AddressSum();
        const bool has_parts =
            sum.constant != 0 || sum.terms.size() > 1 || (!sum.terms.empty() && sum.terms[0].second != 1);
        const ir::ScopedBinding<AddressSum> binding(has_parts, sums, op->name, sum);
        return IRMutator::visit(op);
    }

    Expr visit(const ir::Let *op) override {
        return visit_let(op);
    }

    ir::Stmt visit(const ir::LetStmt *op) override {
        return visit_let(op);
    }

    /** Empty unless it is of adjacent elements, from one that varies. */
    std::optional<AddressSum> start_of(const Expr &index) {
        const auto *ramp = index.as<ir::Ramp>();
        const Expr start = ramp != nullptr && ir::is_const_one(ramp->stride) ? ramp->base : index;
        return start.type().is_scalar() && !ir::is_const(start) ? std::optional(sum_of(start)) : std::nullopt;
    }

    static Expr ramp_from(const AddressSum &start, int lanes) {
        const Expr first = start.total() + Expr(start.constant);
        return lanes == 1 ? first : ir::Ramp::make(first, Expr(int64_t{1}), lanes);
    }

    /** LLVM would fold a plain sum into every access, so this one is taken between two rotations. */
    static Expr pinned(const ir::Load *op, const AddressSum &fixed, const AddressSum &data) {
        int64_t factors = 64;
        for (const auto &[term, factor] : data.terms) {
            factors |= factor;
        }
        const int64_t unit = factors & -factors;
        const int bits = ir::ctz64(static_cast<uint64_t>(unit * op->type.bytes()));
        // A small constant makes a short instruction.
        const int64_t small = unit >= op->type.lanes() ? fixed.constant & (unit - 1) : fixed.constant;
        const Expr base = Halide::reinterpret<uint64_t>(ir::Variable::make(Halide::Handle(), op->name)) +
                          Halide::cast<uint64_t>(fixed.total() + Expr(fixed.constant - small)) * op->type.bytes();
        const Expr address = rotate_left(rotate_left(base, 64 - bits) + Halide::cast<uint64_t>(data.total(unit)), bits);
        // LLVM must know which stores the load follows. So it keeps the buffer's name, and hides that its index is
        // a constant, since Halide takes two of those never to meet.
        const std::string zero = ir::unique_name('t');
        const AddressSum offset{{{ir::Variable::make(Halide::Int(64), zero), 1}}, small};
        const Expr load = ir::Load::make(op->type, op->name, ramp_from(offset, op->type.lanes()), {}, op->param,
                                         op->predicate, op->alignment);
        return ir::Let::make(op->name, Halide::reinterpret(Halide::Handle(), address),
                             ir::Let::make(zero, ir::make_zero(Halide::Int(64)), load));
    }

    Expr visit(const ir::Load *op) override {
        const std::optional<AddressSum> start = start_of(op->index);
        if (!start) {
            return IRMutator::visit(op);
        }
        AddressSum fixed{{}, start->constant};
        AddressSum data;
        for (const auto &term : start->terms) {
            (FindLoads(term.first, loaded_names).of_any ? data : fixed).terms.push_back(term);
        }
        if (pins && op->type.is_float() && op->type.lanes() > 4 && !data.terms.empty()) {
            return pinned(op, fixed, data);
        }
        return ir::Load::make(op->type, op->name, ramp_from(*start, op->type.lanes()), op->image, op->param,
                              op->predicate, op->alignment);
    }

    ir::Stmt visit(const ir::Store *op) override {
        const std::optional<AddressSum> start = start_of(op->index);
        return start ? ir::Store::make(op->name, mutate(op->value), ramp_from(*start, op->index.type().lanes()),
                                       op->param, op->predicate, op->alignment)
                     : IRMutator::visit(op);
    }

    bool pins;
    ir::Scope<AddressSum> sums;
    std::set<std::string> loaded_names;
};

}  // namespace

ir::Stmt share_addresses(const ir::Stmt &lowered, bool pins) {
    return ShareAddresses(pins).mutate(lowered);
}

}  // namespace spillway::sparse::stages
