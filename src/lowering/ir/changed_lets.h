#ifndef SPILLWAY_LOWERING_IR_CHANGED_LETS_H
#define SPILLWAY_LOWERING_IR_CHANGED_LETS_H

/** \file
 * A base for mutators that replace a placeholder inside a size or a stride. Halide hoists parts of those expressions
 * into lets. This inlines each let whose value the subclass changes, so that the whole expression can simplify.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

class InlineChangedLets : public IRMutator {
protected:
    using IRMutator::visit;

    Expr visit(const Variable *op) override {
        const Expr *value = inlined.find(op->name);
        return value != nullptr ? *value : op;
    }

    Stmt visit(const LetStmt *op) override {
        const Expr value = mutate(op->value);
        if (value.same_as(op->value) || !is_pure(value) || contains<Load>(value)) {
            return LetStmt::make(op->name, value, mutate(op->body));
        }
        const ScopedBinding<Expr> binding(inlined, op->name, simplify(value));
        return mutate(op->body);
    }

private:
    Scope<Expr> inlined;
};

}  // namespace spillway::lowering

#endif
