#include "lowering/emit/workarounds.h"

#include "lowering/emit/opencl_text.h"
#include "lowering/ir/barriers.h"

namespace spillway::lowering {
namespace {

/** Finds whether a loop's variable does anything but step addresses along, so that LLVM would need a vector of it. */
class FindUseAsData : public IRVisitor {
public:
    explicit FindUseAsData(const For *loop) {
        steps.push(loop->name);
        loop->body.accept(this);
    }

    bool is_found = false;

private:
    using IRVisitor::visit;

    void visit_address(const Expr &e) {
        if (const Add *sum = e.as<Add>()) {
            visit_address(sum->a);
            visit_address(sum->b);
        } else if (const Sub *difference = e.as<Sub>()) {
            visit_address(difference->a);
            visit_address(difference->b);
        } else if (const Mul *product = e.as<Mul>()) {
            visit_address(product->a);
            visit_address(product->b);
        } else if (e.as<Variable>() == nullptr) {
            e.accept(this);
        }
    }

    void visit(const Variable *op) override {
        is_found = is_found || steps.contains(op->name);
    }

    void visit(const Load *op) override {
        visit_address(op->index);
        op->predicate.accept(this);
    }

    void visit(const Store *op) override {
        visit_address(op->index);
        op->predicate.accept(this);
        op->value.accept(this);
    }

    template<typename LetNode>
    void visit_let(const LetNode *op) {
        const bool loads = contains<Load>(op->value);
        loads ? op->value.accept(this) : visit_address(op->value);
        const ScopedBinding<> binding(!loads && expr_uses_vars(op->value, steps), steps, op->name);
        op->body.accept(this);
    }

    void visit(const Let *op) override {
        visit_let(op);
    }

    void visit(const LetStmt *op) override {
        visit_let(op);
    }

    Scope<> steps;
};

/** When LLVM 15 vectorizes a loop's remainder too, it can restart a vector of the loop's variable there (its issue
 * 59459). It does that only after 16 lanes or more, which it chooses only for 8-bit and 16-bit elements. */
Stmt unvectorized_if_at_risk(const For *loop) {
    const bool is_narrow = contains<Load>(loop->body, [](const Load *op) { return op->type.bits() <= 16; }) ||
                           contains<Store>(loop->body, [](const Store *op) { return op->value.type().bits() <= 16; });
    return is_narrow && FindUseAsData(loop).is_found ? unvectorized_on_old_pocl(loop) : loop;
}

/** LLVM can prove that a loop in dead code never ends, without seeing that it never starts. With such a loop, PoCL 3.1
 * takes every later barrier for one that may be skipped, and adds barriers that only some threads reach. So trip counts
 * are hidden. */
class HardenLoops : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        const Stmt loop = For::make(op->name, op->min, is_const(op->extent) ? op->extent : hidden_from_pocl(op->extent),
                                    op->for_type, op->partition_policy, op->device_api, mutate(op->body));
        return unvectorized_if_at_risk(loop.as<For>());
    }
};

/** PoCL 3.1 crashes on a barrier that a block may skip, so conditions move inside, and loops run at least once:
 *
 *     if (c) { A; barrier; B }      ->  if (c) A; barrier; if (c) B
 *     for (i, n) { A; barrier }     ->  for (i, max(n, 1)) { if (i < n) A; barrier }
 *
 * PoCL 7.1 gives wrong values when LLVM has computed a thread's condition early, and left a basic block of only a
 * barrier and that branch. So a volatile access follows each barrier. */
class HardenBarriers : public StretchMutator {
    using StretchMutator::visit;

    Stmt rewrite(const Stmt &stretch) override {
        const Stmt work = HardenLoops().mutate(stretch);
        return guard.defined() && !is_no_op(work) ? IfThenElse::make(guard, work) : work;
    }

    /** What is now evaluated whether or not the guard holds must not read memory unless it does. */
    Expr guarded(const Expr &e) const {
        const bool is_safe = !guard.defined() || (is_pure(e) && !contains<Load>(e));
        return is_safe ? e
                       : Call::make(e.type(), Call::if_then_else, {guard, e, make_zero(e.type())}, Call::PureIntrinsic);
    }

    Stmt mutate_if(const Expr &condition, const Stmt &s) {
        const std::string name = fresh_name("guard");
        const Expr value = guard.defined() ? guard && condition : condition;
        const ScopedValue<Expr> scoped(guard, Variable::make(Bool(), name));
        return LetStmt::make(name, value, mutate(s));
    }

    Stmt visit(const LetStmt *op) override {
        return LetStmt::make(op->name, guarded(op->value), mutate(op->body));
    }

    Stmt visit(const IfThenElse *op) override {
        const std::string name = fresh_name("condition");
        const Expr holds = Variable::make(Bool(), name);
        Stmt both = mutate_if(holds, op->then_case);
        if (op->else_case.defined()) {
            both = Block::make(both, mutate_if(!holds, op->else_case));
        }
        return LetStmt::make(name, guarded(op->condition), both);
    }

    Stmt visit(const For *op) override {
        if (!guard.defined() && is_positive_const(op->extent)) {
            return with_body(op, mutate(op->body));
        }
        const std::string name = fresh_name("extent");
        const Expr extent = Variable::make(Int(32), name);
        // A select, since PoCL's max is a call that LLVM knows nothing of.
        const Expr runs = guard.defined() ? guard && extent > 0 : extent > 0;
        const Stmt loop = For::make(op->name, guarded(op->min), select(runs, extent, 1), op->for_type,
                                    op->partition_policy, op->device_api, mutate_if(extent > 0, op->body));
        return LetStmt::make(name, guarded(op->extent), loop);
    }

    Stmt visit(const Evaluate *op) override {
        // Halide would merge calls with equal arguments.
        return Block::make(op, Evaluate::make(hidden_from_pocl(barriers++)));
    }

    Expr guard;  // undefined outside any
    int barriers = 0;
};

}  // namespace

Stmt avoid_pocl_faults(const Stmt &body) {
    return HardenBarriers().mutate(body);
}

}  // namespace spillway::lowering
