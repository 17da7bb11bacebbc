#include "lowering/emit/pocl_faults.h"

#include "lowering/emit/barriers.h"

namespace spillway::lowering {
namespace {

// Halide prints a call's name as it is, which is how these put text in a kernel.

/** The same value, by way of a volatile access on PoCL alone. */
Expr hidden_from_pocl(const Expr &value) {
    return call_extern(Int(32), "(\n#ifdef POCL_DEVICE_ADDRESS_BITS\n(volatile int){0} +\n#endif\n0) + (int)", {value});
}

Stmt preprocessor_lines(const std::string &lines) {
    return Evaluate::make(call_extern(Int(32), "\n" + lines + "\n(int)", {0}));
}

/** LLVM can prove that a loop in dead code never ends, without seeing that it never starts. With such a loop, PoCL 3.1
 * takes every later barrier for one that may be skipped, and adds barriers that only some threads reach. */
class HideTripCounts : public IRMutator {
    using IRMutator::visit;

    Stmt visit(const For *op) override {
        return For::make(op->name, op->min, is_const(op->extent) ? op->extent : hidden_from_pocl(op->extent),
                         op->for_type, op->partition_policy, op->device_api, mutate(op->body));
    }
};

/** When LLVM 15 vectorizes a loop's remainder too, it can restart the loop's variable there (its issue 59459). A
 * pragma has to come straight before the `for`, where only a macro can put it. PoCL still vectorizes across threads. */
Stmt without_loop_vectorizer(const Stmt &body) {
    return Block::make({preprocessor_lines("#if defined(POCL_DEVICE_ADDRESS_BITS) && __clang_major__ < 16\n"
                                           "#define for _Pragma(\"clang loop vectorize(disable)\") for\n"
                                           "#endif"),
                        body, preprocessor_lines("#undef for")});
}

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
        const Stmt work = HideTripCounts().mutate(stretch);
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
    return without_loop_vectorizer(HardenBarriers().mutate(body));
}

}  // namespace spillway::lowering
