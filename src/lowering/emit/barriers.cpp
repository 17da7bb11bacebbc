#include "lowering/emit/barriers.h"

namespace spillway::lowering {
namespace {

void flatten(const Stmt &s, std::vector<Stmt> &statements) {
    if (const Block *block = s.as<Block>()) {
        flatten(block->first, statements);
        flatten(block->rest, statements);
    } else {
        statements.push_back(s);
    }
}

class HardenBarriers : public StretchMutator {
    using StretchMutator::visit;

    Stmt rewrite(const Stmt &stretch) override {
        return guard.defined() && !is_no_op(stretch) ? IfThenElse::make(guard, stretch) : stretch;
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
        // Halide prints a call's name as it is, and would merge calls with equal arguments.
        const char *const anchor = "(\n#ifdef POCL_DEVICE_ADDRESS_BITS\n(volatile int){0} +\n#endif\n0) + (int)";
        return Block::make(op, Evaluate::make(call_extern(Int(32), anchor, {barriers++})));
    }

    Expr guard;  // undefined outside any
    int barriers = 0;
};

}  // namespace

Stmt make_barrier(int fence) {
    return Evaluate::make(Call::make(Int(32), Call::gpu_thread_barrier, {fence}, Call::Intrinsic));
}

Stmt StretchMutator::mutate(const Stmt &s) {
    return !s.defined() ? s : has_barrier(s) ? IRMutator::mutate(s) : rewrite(s);
}

Stmt StretchMutator::visit(const Block *op) {
    std::vector<Stmt> statements;
    flatten(op, statements);
    std::vector<Stmt> result;
    for (auto first = statements.begin(); first != statements.end();) {
        auto end = std::find_if(first, statements.end(), [&](const Stmt &s) { return has_barrier(s); });
        result.push_back(end != first ? rewrite(Block::make({first, end})) : mutate(*end++));
        first = end;
    }
    return Block::make(result);
}

bool StretchMutator::has_barrier(const Stmt &s) {
    if (!s.defined()) {
        return false;
    }
    if (const auto found = known.find(s.get()); found != known.end()) {
        return found->second.second;
    }
    bool result = is_barrier(s);
    if (const auto *block = s.as<Block>()) {
        result = has_barrier(block->first) || has_barrier(block->rest);
    } else if (const auto *branch = s.as<IfThenElse>()) {
        result = has_barrier(branch->then_case) || has_barrier(branch->else_case);
    } else if (const auto *let = s.as<LetStmt>()) {
        result = has_barrier(let->body);
    } else if (const auto *loop = s.as<For>()) {
        result = has_barrier(loop->body);
    } else if (const auto *stage = s.as<ProducerConsumer>()) {
        result = has_barrier(stage->body);
    } else if (const auto *allocation = s.as<Allocate>()) {
        result = has_barrier(allocation->body);
    }
    known.emplace(s.get(), std::pair(s, result));
    return result;
}

Stmt drop_barriers(const Stmt &body) {
    class Drop : public IRMutator {
        using IRMutator::visit;

        Stmt visit(const Evaluate *op) override {
            return is_barrier(op) ? Evaluate::make(0) : op;
        }
    };
    return Drop().mutate(body);
}

Stmt harden_barriers(const Stmt &body) {
    return HardenBarriers().mutate(body);
}

}  // namespace spillway::lowering
