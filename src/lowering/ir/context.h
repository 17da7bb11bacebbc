#ifndef SPILLWAY_LOWERING_IR_CONTEXT_H
#define SPILLWAY_LOWERING_IR_CONTEXT_H

/** \file
 * A Context records the lets, loops and conditions around a point in the IR. An allocation's size is an expression deep
 * inside a kernel, but the host needs its maximum before the launch. With its Context, the expression can be bounded,
 * estimated or evaluated away from where it stands.
 */

#include <memory>

#include "lowering/ir/ir.h"

namespace spillway::lowering {

struct Enclosure;

/** Innermost first. Null at the outside. */
using Context = std::shared_ptr<const Enclosure>;

struct Enclosure {
    enum class Kind {
        Let,     // `name` is `value`
        Loop,    // `name` runs over `extent` values from `value`
        Guard,   // `value` holds
        Stage,   // the production or the consumption of the Func `name`
        Effect,  // `effect` has run, and what follows may read what it wrote
    };

    Kind kind;
    std::string name;
    Expr value;
    Expr extent;
    ForType for_type = ForType::Serial;
    Stmt effect;
    /** A let that depends on memory that the launch writes, and so has no value outside it. */
    bool reads_scratch = false;
    Context outer;
};

Context with_let(Context outer, const std::string &name, const Expr &value, bool reads_scratch = false);
Context with_guard(Context outer, const Expr &condition);

/** The expression inside those lets of the context that it needs. */
Expr with_lets(Expr e, const Context &context);

/** An expression, and where it is evaluated. */
struct Probe {
    Expr value;
    Context context;
};

/** The names of the buffers that a launch allocates or writes. Their contents are not known before the launch, so a
 * size must not depend on them. */
using Scratch = std::set<std::string>;

Scratch scratch_of(const Stmt &launch);

/** An upper bound of the probe that depends on no scratch memory. Undefined if there is none. */
Expr bound_without_scratch(const Probe &probe, const Scratch &scratch);

/** A mutator that knows the Context of the node that it is visiting. */
class ContextMutator : public IRMutator {
protected:
    explicit ContextMutator(Scratch written = {}) : scratch(std::move(written)) {}

    using IRMutator::visit;
    Expr visit(const Let *op) override;
    Expr visit(const Call *op) override;
    Stmt visit(const LetStmt *op) override;
    Stmt visit(const For *op) override;
    Stmt visit(const IfThenElse *op) override;
    Stmt visit(const ProducerConsumer *op) override;
    Stmt visit(const Block *op) override;

    Context context;
    const Scratch scratch;

private:
    template<typename Node>
    Node mutate_in(const Context &inner, const Node &node);
    template<typename LetNode>
    auto visit_let(const LetNode *op) -> decltype(op->body);
    bool reads_scratch(const Expr &e) const;
    Context guarded_by(const Expr &condition) const;

    Scope<> scratch_lets;
};

}  // namespace spillway::lowering

#endif
