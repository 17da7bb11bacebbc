#include "lowering/capture/stretches.h"

#include "lowering/ir/barriers.h"

namespace spillway::lowering {
namespace {

const GridLoop &thread_loop(const Kernel &kernel, size_t dimension) {
    return kernel.threads[kernel.threads.size() - 1 - dimension];
}

/** An extent that `thread` is below wherever `side < limit`, or else undefined. */
Expr extent_from(const Expr &side, const Expr &limit, const std::string &thread) {
    // The simplifier joins the conditions of dimensions that have one extent.
    if (const Max *both = side.as<Max>()) {
        return extent_from(expr_uses_var(both->a, thread) ? both->a : both->b, limit, thread);
    }
    const Expr extent = simplify(limit - side + Variable::make(Int(32), thread));
    return expr_uses_var(extent, thread) || has_overflow(extent) ? Expr() : extent;
}

Expr extent_from(const Expr &condition, const std::string &thread) {
    const auto is_index = [](const auto *op) { return op != nullptr && op->a.type() == Int(32); };
    if (const LT *op = condition.as<LT>(); is_index(op)) {
        return extent_from(op->a, op->b, thread);
    }
    if (const LE *op = condition.as<LE>(); is_index(op)) {
        return extent_from(op->a, op->b + 1, thread);
    }
    const EQ *op = condition.as<EQ>();
    return is_index(op) ? extent_from(op->a, op->b + 1, thread) : Expr();
}

bool is_known_to_host(const Expr &e, const Kernel &kernel, const Context &place) {
    Scope<> inside;
    for (const std::vector<GridLoop> *loops : {&kernel.blocks, &kernel.threads}) {
        for (const GridLoop &loop : *loops) {
            inside.push(loop.name);
        }
    }
    for (const Enclosure *at = place.get(); at != nullptr; at = at->outer.get()) {
        inside.push(at->name);
    }
    return is_pure(e) && !contains<Load>(e) && !expr_uses_vars(e, inside);
}

/** Either is a bound. A constant is the better one, since dividing by it is cheap and accumulators need it. */
Expr tighter(const Expr &known, const Expr &found) {
    return is_const(known) == is_const(found) ? simplify(min(known, found)) : is_const(known) ? known : found;
}

/** A bound that is only that of a type, say, can be far above the extent that is known at run time. */
Expr bounded(const Expr &known, const Expr &extent, const Expr &most) {
    constexpr int tile_side = 64;
    return is_const(extent) || can_prove(most <= tile_side) ? tighter(known, most) : simplify(min(known, most));
}

Shape covering(const Shape &a, const Shape &b) {
    return {simplify(max(a[0], b[0])), simplify(max(a[1], b[1])), simplify(max(a[2], b[2]))};
}

/** Covers the places that have an effect. */
class FindShape : public ContextMutator {
public:
    FindShape(const Kernel &whole, Context outer) : kernel(whole) {
        context = std::move(outer);
    }

    Shape shape = {1, 1, 1};

private:
    using ContextMutator::visit;

    Stmt visit(const Store *op) override {
        include();
        return op;
    }

    Stmt visit(const AssertStmt *op) override {
        include();
        return op;
    }

    Expr visit(const Call *op) override {
        if (!op->is_pure()) {
            include();
        }
        return ContextMutator::visit(op);
    }

    void include() {
        Context guard = context;
        while (guard != nullptr && guard->kind != Enclosure::Kind::Guard) {
            guard = guard->outer;
        }
        if (seen.insert(guard).second) {
            shape = covering(shape, shape_at(kernel, context));
        }
    }

    const Kernel &kernel;
    std::set<Context> seen;
};

using RewriteInContext = std::function<Stmt(const Stmt &, const Context &)>;

class RewriteStretches : public StretchMutator {
public:
    RewriteStretches(const Kernel &kernel, const RewriteInContext &to_call) : call(to_call) {
        for (const GridLoop &loop : kernel.threads) {
            if (loop.type != ForType::GPULane) {
                varying.push(loop.name);
            }
        }
    }

private:
    using StretchMutator::visit;

    /** Halide hoists some of a point's arithmetic above the barriers. It is done again in each stretch. */
    Stmt visit(const LetStmt *op) override {
        if (!expr_uses_vars(op->value, varying)) {
            const ScopedValue<Context> scoped(context, with_let(context, op->name, op->value));
            return StretchMutator::visit(op);
        }
        const ScopedBinding<> binding(varying, op->name);
        lets.push_back(op);
        Stmt body = mutate(op->body);
        lets.pop_back();
        return body;
    }

    Stmt visit(const For *op) override {
        const Enclosure loop{Enclosure::Kind::Loop, op->name, op->min, op->extent,
                             op->for_type,          Stmt(),   false,   context};
        const ScopedValue<Context> scoped(context, std::make_shared<Enclosure>(loop));
        return StretchMutator::visit(op);
    }

    Stmt rewrite(const Stmt &stretch) override {
        if (!contains<Store>(stretch) && !stmt_uses_vars(stretch, varying)) {
            return stretch;
        }
        Stmt body = stretch;
        for (const LetStmt *let : reverse_view(lets)) {
            body = stmt_uses_var(body, let->name) ? LetStmt::make(let->name, let->value, body) : body;
        }
        return call(body, context);
    }

    const RewriteInContext &call;
    Scope<> varying;
    std::vector<const LetStmt *> lets;  // those that vary, outermost first
    Context context;                    // the other lets, and the loops
};

bool is_fixed(const Shape &shape) {
    return std::all_of(shape.begin(), shape.end(), [](const Expr &extent) { return is_const(extent); });
}

void join_those_that_share_arrays(std::vector<Stretch> &stretches, const Shape &asked) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        std::map<std::string, Stretch *> last_to_touch;
        for (Stretch &stretch : stretches) {
            for (const std::string &array : stretch.arrays) {
                Stretch *other = std::exchange(last_to_touch[array], &stretch);
                const auto are_equal = [](const Expr &a, const Expr &b) { return equal(a, b); };
                if (other != nullptr &&
                    !std::equal(stretch.shape.begin(), stretch.shape.end(), other->shape.begin(), are_equal)) {
                    const bool are_fixed = is_fixed(stretch.shape) && is_fixed(other->shape);
                    other->shape = stretch.shape = are_fixed ? covering(stretch.shape, other->shape) : asked;
                    has_changed = true;
                }
            }
        }
    }
}

}  // namespace

Shape shape_of(const Kernel &kernel) {
    Shape shape = {1, 1, 1};
    for (size_t d = 0; d < kernel.threads.size(); d++) {
        shape.at(d) = thread_loop(kernel, d).extent;
    }
    return shape;
}

Expr points_in(const Shape &shape) {
    return simplify(int64(shape[0]) * int64(shape[1]) * int64(shape[2]));
}

Shape shape_at(const Kernel &kernel, const Context &place) {
    Shape shape = shape_of(kernel);
    for (const Enclosure *at = place.get(); at != nullptr; at = at->outer.get()) {
        const Expr guard = at->kind == Enclosure::Kind::Guard ? with_lets(at->value, at->outer) : const_true();
        const Expr whole = substitute_in_all_lets(guard);
        std::vector<Expr> terms;
        split_into_ands(is_modest(whole) ? whole : const_true(), terms);
        for (const Expr &term : terms) {
            for (size_t d = 0; d < kernel.threads.size(); d++) {
                const std::string &thread = thread_loop(kernel, d).name;
                const Expr extent = expr_uses_var(term, thread) ? extent_from(term, thread) : Expr();
                const Expr most = extent.defined() ? find_constant_bound(extent, Direction::Upper) : Expr();
                if (most.defined()) {
                    shape.at(d) = bounded(shape.at(d), extent, most);
                } else if (extent.defined() && is_known_to_host(extent, kernel, place)) {
                    shape.at(d) = tighter(shape.at(d), extent);
                }
            }
        }
    }
    return shape;
}

Stmt rewrite_stretches(const Kernel &kernel, const std::function<Stmt(const Stmt &)> &rewrite) {
    const RewriteInContext call = [&](const Stmt &stretch, const Context &) { return rewrite(stretch); };
    return RewriteStretches(kernel, call).mutate(kernel.body);
}

std::vector<Stretch> stretches_of(const Kernel &kernel) {
    std::set<std::string> arrays;
    for_each_node<Allocate>(kernel.body, [&](const Allocate *op) { arrays.insert(op->name); });
    for (const Allocation &allocation : kernel.allocations) {
        if (allocation.level == Level::Thread) {
            arrays.insert(allocation.name);
        }
    }
    for (const Accumulator &accumulator : kernel.accumulators) {
        arrays.insert(accumulator.name);
    }
    std::vector<Stretch> stretches;
    const RewriteInContext describe = [&](const Stmt &body, const Context &outer) {
        FindShape found(kernel, outer);
        found.mutate(body);
        Stretch &stretch = stretches.emplace_back(Stretch{found.shape, {}, nodes_in(body)});
        const auto note = [&](const auto *access) {
            if (arrays.count(access->name) != 0) {
                stretch.arrays.insert(access->name);
            }
        };
        for_each_node<Load>(body, note);
        for_each_node<Store>(body, note);
        return body;
    };
    RewriteStretches(kernel, describe).mutate(kernel.body);
    join_those_that_share_arrays(stretches, shape_of(kernel));
    return stretches;
}

}  // namespace spillway::lowering
