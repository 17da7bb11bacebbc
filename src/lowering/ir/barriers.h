#ifndef SPILLWAY_LOWERING_IR_BARRIERS_H
#define SPILLWAY_LOWERING_IR_BARRIERS_H

/** \file
 * Helpers for rewriting a kernel around its barriers. A *stretch* is a run of statements with no barrier in it, as long
 * as it can be. A kernel's body is a sequence of stretches and barriers, inside loops and conditions that are the same
 * for all of a block's threads. All threads must reach every barrier, so a rewrite that changes which threads do some
 * work applies to each stretch separately.
 */

#include "lowering/ir/ir.h"

namespace spillway::lowering {

Stmt make_barrier(int fence);

/** Visits only the statements that have a barrier in them, and hands each stretch to `rewrite`. */
class StretchMutator : public IRMutator {
public:
    Stmt mutate(const Stmt &s) override;
    Expr mutate(const Expr &e) override {
        return e;
    }

protected:
    virtual Stmt rewrite(const Stmt &stretch) = 0;

    using IRMutator::visit;
    Stmt visit(const Block *op) override;

private:
    bool has_barrier(const Stmt &s);

    std::map<const IRNode *, std::pair<Stmt, bool>> known;  // holds each node, so that no address is reused
};

/** Removes the barriers from a block of one thread, which has nobody to wait for. In a kernel with any barrier, PoCL
 * adds more to each loop that all threads run alike, as are all of a single thread's, and PoCL 3.1 crashes on some of
 * those. */
Stmt drop_barriers(const Stmt &body);

}  // namespace spillway::lowering

#endif
