#include "lowering/ir/context.h"

namespace spillway::lowering {
namespace {

Enclosure enclosure(Enclosure::Kind kind, const std::string &name, const Expr &value, Context outer) {
    return {kind, name, value, Expr(), ForType::Serial, Stmt(), false, std::move(outer)};
}

bool loads_scratch(const Expr &e, const Scratch &scratch) {
    return contains<Load>(e, [&](const Load *load) { return scratch.count(load->name) != 0; });
}

/** Replaces each load that depends on scratch by a variable that can have any value of its type. */
class ForgetScratch : public IRGraphMutator {
public:
    explicit ForgetScratch(const Scratch &written) : scratch(written) {}

    Scope<Interval> unknowns;

private:
    using IRGraphMutator::visit;

    Expr visit(const Load *op) override {
        if (!loads_scratch(op, scratch)) {
            return op;
        }
        const Type type = op->type.element_of();
        const bool is_narrow = type.is_int_or_uint() && type.bits() < 32;
        const std::string name = fresh_name("unknown");
        unknowns.push(name, is_narrow ? Interval(type.min(), type.max()) : Interval::everything());
        const Expr unknown = Variable::make(type, name);
        return op->type.is_vector() ? Broadcast::make(unknown, op->type.lanes()) : unknown;
    }

    const Scratch &scratch;
};

/** Recognizes the statements that a size can depend on without naming them: an extern stage's
 * bounds query, and the copy of an input to the host. */
class EffectDetector : public IRVisitor {
public:
    static bool is_effect(const Stmt &statement, const Scratch &scratch) {
        EffectDetector detector(scratch);
        statement.accept(&detector);
        return detector.prepares_sizes && !detector.computes;
    }

private:
    explicit EffectDetector(const Scratch &written) : scratch(written) {}

    using IRVisitor::visit;

    void visit(const For * /*op*/) override {
        computes = true;
    }
    void visit(const Store * /*op*/) override {
        computes = true;
    }
    void visit(const ProducerConsumer * /*op*/) override {
        computes = true;
    }
    void visit(const Variable *op) override {
        prepares_sizes = prepares_sizes || op->name.find(".bounds_query") != std::string::npos;
    }
    void visit(const Call *op) override {
        const Variable *buffer = op->name == "halide_copy_to_host" ? op->args[0].as<Variable>() : nullptr;
        if (buffer != nullptr && scratch.count(buffer->name.substr(0, buffer->name.rfind('.'))) == 0) {
            prepares_sizes = true;
        }
        IRVisitor::visit(op);
    }

    const Scratch &scratch;
    bool prepares_sizes = false;
    bool computes = false;
};

}  // namespace

Context with_let(Context outer, const std::string &name, const Expr &value, bool reads_scratch) {
    Enclosure let = enclosure(Enclosure::Kind::Let, name, value, std::move(outer));
    let.reads_scratch = reads_scratch;
    return std::make_shared<Enclosure>(let);
}

Context with_guard(Context outer, const Expr &condition) {
    return std::make_shared<Enclosure>(enclosure(Enclosure::Kind::Guard, "", condition, std::move(outer)));
}

Expr with_lets(Expr e, const Context &context) {
    for (const Enclosure *at = context.get(); at != nullptr; at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Let && expr_uses_var(e, at->name)) {
            e = Let::make(at->name, at->value, e);
        }
    }
    return common_subexpression_elimination(e);
}

Scratch scratch_of(const Stmt &launch) {
    Scratch scratch;
    for_each_node<Store>(launch, [&](const Store *op) { scratch.insert(op->name); });
    for_each_node<Allocate>(launch, [&](const Allocate *op) { scratch.insert(op->name); });
    return scratch;
}

Expr bound_without_scratch(const Probe &probe, const Scratch &scratch) {
    Expr value = probe.value;
    for (const Enclosure *at = probe.context.get(); at != nullptr; at = at->outer.get()) {
        if (at->reads_scratch && expr_uses_var(value, at->name)) {
            value = graph_substitute(at->name, at->value, value);
        }
    }
    if (!loads_scratch(value, scratch)) {
        return value;
    }
    ForgetScratch forget(scratch);
    value = common_subexpression_elimination(forget.mutate(substitute_in_all_lets(value)));
    const Interval bounds = bounds_of_expr_in_scope(value, forget.unknowns);
    return bounds.has_upper_bound() ? simplify(bounds.max) : Expr();
}

template<typename Node>
Node ContextMutator::mutate_in(const Context &inner, const Node &node) {
    const ScopedValue<Context> scoped(context, inner);
    return mutate(node);
}

bool ContextMutator::reads_scratch(const Expr &e) const {
    return !scratch.empty() && (expr_uses_vars(e, scratch_lets) || loads_scratch(e, scratch));
}

/** Leaving a condition out only makes a maximum larger. */
Context ContextMutator::guarded_by(const Expr &condition) const {
    std::vector<Expr> terms;
    split_into_ands(condition, terms);
    Context guarded = context;
    for (const Expr &term : terms) {
        if (term.type().is_scalar() && is_pure(term) && !reads_scratch(term)) {
            guarded = with_guard(guarded, term);
        }
    }
    return guarded;
}

template<typename LetNode>
auto ContextMutator::visit_let(const LetNode *op) -> decltype(op->body) {
    const Expr value = mutate(op->value);
    const bool from_scratch = reads_scratch(op->value);
    const ScopedBinding<> binding(from_scratch, scratch_lets, op->name);
    return LetNode::make(op->name, value, mutate_in(with_let(context, op->name, op->value, from_scratch), op->body));
}

Expr ContextMutator::visit(const Let *op) {
    return visit_let(op);
}

Stmt ContextMutator::visit(const LetStmt *op) {
    return visit_let(op);
}

Expr ContextMutator::visit(const Call *op) {
    if (!op->is_intrinsic(Call::if_then_else)) {
        return IRMutator::visit(op);
    }
    std::vector<Expr> args = {mutate(op->args[0]), mutate_in(guarded_by(op->args[0]), op->args[1])};
    if (op->args.size() > 2) {
        args.push_back(mutate_in(guarded_by(!op->args[0]), op->args[2]));
    }
    return Call::make(op->type, op->name, args, op->call_type);
}

Stmt ContextMutator::visit(const For *op) {
    const Expr min = mutate(op->min);
    const Expr extent = mutate(op->extent);
    Context inner;
    if (reads_scratch(op->min) || reads_scratch(op->extent)) {
        // The loop's variable is then scratch too: anywhere from its first value to its last.
        const Expr anywhere = load_scalar(Int(32), *scratch.begin(), 0);
        inner = with_let(context, op->name, Max::make(Min::make(anywhere, op->min + op->extent - 1), op->min), true);
    } else {
        Enclosure loop = enclosure(Enclosure::Kind::Loop, op->name, op->min, context);
        loop.extent = op->extent;
        loop.for_type = op->for_type;
        inner = std::make_shared<Enclosure>(loop);
    }
    const ScopedBinding<> binding(inner->reads_scratch, scratch_lets, op->name);
    const Stmt body = mutate_in(inner, op->body);
    return For::make(op->name, min, extent, op->for_type, op->partition_policy, op->device_api, body);
}

Stmt ContextMutator::visit(const IfThenElse *op) {
    const Expr condition = mutate(op->condition);
    const Stmt then_case = mutate_in(guarded_by(op->condition), op->then_case);
    const Stmt else_case = op->else_case.defined() ? mutate_in(guarded_by(!op->condition), op->else_case) : Stmt();
    return IfThenElse::make(condition, then_case, else_case);
}

Stmt ContextMutator::visit(const ProducerConsumer *op) {
    const auto stage = std::make_shared<Enclosure>(enclosure(Enclosure::Kind::Stage, op->name, Expr(), context));
    return ProducerConsumer::make(op->name, op->is_producer, mutate_in(stage, op->body));
}

Stmt ContextMutator::visit(const Block *op) {
    const Stmt first = mutate(op->first);
    Context after = context;
    if (EffectDetector::is_effect(op->first, scratch)) {
        Enclosure effect = enclosure(Enclosure::Kind::Effect, "", Expr(), context);
        effect.effect = op->first;
        after = std::make_shared<Enclosure>(effect);
    }
    return sequence({first, mutate_in(after, op->rest)});
}

}  // namespace spillway::lowering
