#include "lowering/ragged/reads.h"

namespace spillway::lowering {
namespace {

constexpr int most_visits = 20000;
constexpr int most_nodes = 500;

class RewriteReads : public IRMutator {
public:
    RewriteReads(const std::string &name, const std::function<std::vector<Expr>(const Read &)> &action)
        : func(name), rewrite(action) {}

    Expr rewrite_all(const Expr &e, const std::vector<Expr> &holding, const std::vector<Expr> &chosen, bool in_value) {
        guards = holding;
        choices = chosen;
        is_in_value = in_value;
        return reads(e) ? common_subexpression_elimination(mutate(substitute_in_all_lets(e))) : e;
    }

    bool reads(const Expr &e) {
        const auto [known, is_new] = readers.try_emplace(e, false);
        if (is_new) {
            known->second = contains<Call>(e, [&](const Call *op) { return is_read(op); });
        }
        return known->second;
    }

    int visits = 0;

private:
    using IRMutator::mutate;
    using IRMutator::visit;

    bool is_read(const Call *op) const {
        return op->call_type == Call::Halide && op->name == func;
    }

    Expr mutate(const Expr &e) override {
        if (visits > most_visits || !reads(e)) {
            return e;
        }
        visits++;
        return IRMutator::mutate(e);
    }

    Expr mutate_if(const Expr &condition, const Expr &e) {
        std::vector<Expr> more = choices;
        const std::vector<Expr> terms = terms_of(condition);
        more.insert(more.end(), terms.begin(), terms.end());
        const ScopedValue<std::vector<Expr>> scoped(choices, more);
        return mutate(e);
    }

    Expr visit(const Select *op) override {
        const Expr condition = mutate(op->condition);
        return Select::make(condition, mutate_if(condition, op->true_value), mutate_if(!condition, op->false_value));
    }

    Expr visit(const Call *op) override {
        if (!is_read(op)) {
            return IRMutator::visit(op);
        }
        const Read read{mutate_with_changes(op->args).first, guards, choices, is_in_value};
        return Call::make(op->type, op->name, rewrite(read), op->call_type, op->func, op->value_index);
    }

    const std::string &func;
    const std::function<std::vector<Expr>(const Read &)> &rewrite;
    std::map<Expr, bool, ExprCompare> readers;
    std::vector<Expr> guards, choices;
    bool is_in_value = false;
};

}  // namespace

std::vector<Expr> terms_of(const Expr &condition) {
    const Not *negation = condition.as<Not>();
    std::vector<Expr> parts;
    if (const And *both = condition.as<And>()) {
        parts = {both->a, both->b};
    } else if (const Or *either = negation != nullptr ? negation->a.as<Or>() : nullptr) {
        parts = {!either->a, !either->b};
    } else {
        return is_const_one(condition) ? parts : std::vector{condition};
    }
    std::vector<Expr> terms = terms_of(parts[0]);
    const std::vector<Expr> more = terms_of(parts[1]);
    terms.insert(terms.end(), more.begin(), more.end());
    return terms;
}

bool rewrite_reads(Definition &definition, const std::string &func,
                   const std::function<std::vector<Expr>(const Read &)> &rewrite) {
    RewriteReads reader(func, rewrite);
    const std::vector<Expr> terms = terms_of(substitute_in_all_lets(definition.predicate()));
    std::vector<Expr> guards;
    std::copy_if(terms.begin(), terms.end(), std::back_inserter(guards),
                 [&](const Expr &term) { return !reader.reads(term); });

    // Halide may test the terms of a predicate in any order, so one does not keep another from loading.
    Expr predicate = const_true();
    for (const Expr &term : terms) {
        predicate = predicate && common_subexpression_elimination(reader.rewrite_all(term, {}, guards, false));
    }
    std::vector<Expr> args = definition.args();
    std::vector<Expr> values = definition.values();
    for (Expr &arg : args) {
        arg = reader.rewrite_all(arg, guards, {}, false);
    }
    for (Expr &value : values) {
        value = reader.rewrite_all(value, guards, {}, true);
    }
    if (reader.visits > most_visits) {
        return false;
    }
    if (guards.size() < terms.size()) {
        definition.predicate() = predicate;
    }
    definition.args() = args;
    definition.values() = values;
    return true;
}

bool is_load(const Call *call) {
    return call->call_type == Call::Halide || call->call_type == Call::Image;
}

bool is_coordinate(const Variable *variable) {
    return !variable->param.defined() && !variable->image.defined();
}

std::set<std::string> coordinates_outside_loads(const Expr &e) {
    class Finder : public IRGraphVisitor {
    public:
        std::set<std::string> names;

    private:
        using IRGraphVisitor::visit;

        void visit(const Variable *op) override {
            if (is_coordinate(op)) {
                names.insert(op->name);
            }
        }

        void visit(const Call *op) override {
            if (!is_load(op)) {
                IRGraphVisitor::visit(op);
            }
        }
    } finder;
    e.accept(&finder);
    return finder.names;
}

Expr without_promises(const Expr &e) {
    class Drop : public IRMutator {
        using IRMutator::visit;

        Expr visit(const Call *op) override {
            return op->is_intrinsic(Call::promise_clamped) ? mutate(op->args[0]) : IRMutator::visit(op);
        }
    };
    return Drop().mutate(e);
}

bool is_modest(const Expr &e) {
    class Counter : public IRMutator {
    public:
        using IRMutator::mutate;
        Expr mutate(const Expr &node) override {
            return ++nodes > most_nodes ? node : IRMutator::mutate(node);
        }

        int nodes = 0;
    } counter;
    counter.mutate(e);
    return counter.nodes <= most_nodes;
}

}  // namespace spillway::lowering
