#include "lowering/ragged/reads.h"

#include <numeric>

namespace spillway::lowering {
namespace {

constexpr int most_visits = 20000;

/** Whether it may fail, or have an effect, on arguments that the algorithm never gives it. */
bool observes_arguments(const Call *op) {
    return !is_load(op) && (!op->is_pure() || op->is_intrinsic({Call::require, Call::unsafe_promise_clamped,
                                                                Call::div_round_to_zero, Call::mod_round_to_zero}));
}

/** Visits a call once for each way in which it is reached, since each has its own conditions. */
class VisitReads : public IRMutator {
public:
    using Action = std::function<Expr(const Call *, const Read &)>;

    VisitReads(const std::string &name, Action on_read) : func(name), action(std::move(on_read)) {}

    /** False if there are too many. */
    bool visit_all(Definition &definition) {
        std::vector<Expr> terms = definition.split_predicate();
        const auto guards_among = [&](auto first, auto last) {
            std::vector<Expr> guards;
            for (; first != last; ++first) {
                if (!reads(*first)) {
                    guards.push_back(substitute_in_all_lets(*first));
                }
            }
            return guards;
        };
        const std::vector<Expr> guards = guards_among(terms.begin(), terms.end());
        // Halide tests a term that reads a Func after those before it, and maybe before those after it.
        const std::vector<Expr> written = terms;
        for (auto term = written.begin(); term != written.end(); ++term) {
            at = {{}, Read::Place::Predicate, guards_among(written.begin(), term), guards_among(term, written.end())};
            if (visit_whole(terms[static_cast<size_t>(term - written.begin())])) {
                definition.predicate() = std::accumulate(terms.begin() + 1, terms.end(), terms.front(), And::make);
            }
        }
        at = {{}, Read::Place::Argument, guards, {}};
        for (Expr &arg : definition.args()) {
            visit_whole(arg);
        }
        at.place = Read::Place::Value;
        for (Expr &value : definition.values()) {
            visit_whole(value);
        }
        return visits <= most_visits;
    }

private:
    using IRMutator::mutate;
    using IRMutator::visit;

    /** Returns whether it has changed. */
    bool visit_whole(Expr &e) {
        const Expr plain = reads(e) ? substitute_in_all_lets(e) : e;
        const Expr visited = mutate(plain);
        if (!visited.same_as(plain)) {
            e = common_subexpression_elimination(visited);
        }
        return !visited.same_as(plain);
    }

    bool is_read(const Call *op) const {
        return op->call_type == Call::Halide && op->name == func;
    }

    bool reads(const Expr &e) {
        const auto [known, is_new] = readers.try_emplace(e, false);
        if (is_new) {
            known->second = contains<Call>(e, [&](const Call *op) { return is_read(op); });
        }
        return known->second;
    }

    Expr mutate(const Expr &e) override {
        return visits > most_visits || !reads(e) ? e : (visits++, IRMutator::mutate(e));
    }

    Expr mutate_if(const Expr &condition, const Expr &e) {
        const ScopedValue<Read> scoped(at);
        at.choices.push_back(condition);
        return mutate(e);
    }

    Expr visit(const Select *op) override {
        const Expr condition = mutate(op->condition);
        const Expr true_value = mutate_if(op->condition, op->true_value);
        const Expr false_value = mutate_if(!op->condition, op->false_value);
        const bool is_same = condition.same_as(op->condition) && true_value.same_as(op->true_value) &&
                             false_value.same_as(op->false_value);
        return is_same ? op : Select::make(condition, true_value, false_value);
    }

    Expr visit(const Call *op) override {
        // A select further in could still hide an unused value, but that is too rare to tell apart.
        const ScopedValue<bool> scoped(at.is_observed,
                                       at.is_observed || (observes_arguments(op) && !at.choices.empty()));
        Expr visited = IRMutator::visit(op);
        if (!is_read(op)) {
            return visited;
        }
        Read read = at;
        read.args = op->args;
        return action(visited.as<Call>(), read);
    }

    const std::string &func;
    const Action action;
    std::map<Expr, bool, ExprCompare> readers;
    Read at;
    int visits = 0;
};

/** When Halide inlines into a definition with a predicate, it goes on to find what the two have in common, and that
 * changes the bounds that it infers. So a predicate is left with something to inline. */
void inline_keeping_bounds(const Function &caller, const Function &callee) {
    for (StageDefinition &stage : definitions_of(caller)) {
        Expr &predicate = stage.definition.predicate();
        if (!is_const_one(predicate) &&
            contains<Call>(stage.definition, [&](const Call *op) { return op->name == callee.name(); })) {
            Func always("spillway_always");
            always() = const_true();
            always.function().lock_loop_levels();
            predicate = always() && predicate;
        }
    }
    inline_function(caller, callee);
}

}  // namespace

bool Read::narrows(const Expr &e) const {
    const auto tests_it = [&](const Expr &condition) {
        const std::set<std::string> tested = coordinates_outside_loads(condition);
        return contains<Variable>(e, [&](const Variable *op) { return tested.count(op->name) != 0; });
    };
    return std::any_of(guards.begin(), guards.end(), tests_it) || std::any_of(choices.begin(), choices.end(), tests_it);
}

void rewrite_reads(Definition definition, const std::string &func, const std::function<Expr(const Call *)> &rewrite) {
    VisitReads(func, [&](const Call *call, const Read &) { return rewrite(call); }).visit_all(definition);
}

CallGraph::CallGraph(const LoopNest &nest) {
    for (const std::string &name : topological_order(nest.outputs(), nest.funcs())) {
        const Function &func = nest.funcs().at(name);
        for (const auto &[callee, unused] : find_direct_calls(func)) {
            callers[callee].push_back(order.size());
        }
        if (nest.is_output(func) || has_storage(func)) {
            stored.push_back(func);
        } else {
            inlined.insert(order.size());
        }
        order.push_back(func);
        callers.try_emplace(name);
    }
}

std::optional<std::vector<Reader>> CallGraph::readers_of(const Function &func) const {
    // A set's iterator reaches what is inserted ahead of it, and callers come later in the order.
    std::set<size_t> reaching(callers.at(func.name()).begin(), callers.at(func.name()).end());
    for (const size_t caller : reaching) {
        if (inlined.count(caller) != 0) {
            const std::vector<size_t> &further = callers.at(order[caller].name());
            reaching.insert(further.begin(), further.end());
        }
    }
    std::vector<Reader> readers;
    for (const size_t place : reaching) {
        const Function &caller = order[place];
        if (inlined.count(place) != 0) {
            continue;
        }
        if (caller.has_extern_definition()) {
            return std::nullopt;
        }
        for (const size_t between : reverse_view(reaching)) {
            if (inlined.count(between) != 0 && find_direct_calls(caller).count(order[between].name()) != 0) {
                inline_keeping_bounds(caller, order[between]);
            }
        }
        for (const StageDefinition &stage : definitions_of(caller)) {
            Reader reader{caller, stage, {}};
            const auto note = [&](const Call *call, const Read &read) { return reader.reads.push_back(read), call; };
            if (!VisitReads(func.name(), note).visit_all(reader.stage.definition)) {
                return std::nullopt;
            }
            if (!reader.reads.empty()) {
                readers.push_back(reader);
            }
        }
    }
    return readers;
}

std::set<std::string> CallGraph::consumers_of(const std::set<std::string> &funcs) const {
    std::set<std::string> consumers;
    for (const Function &func : order) {
        if (funcs.count(func.name()) == 0 && consumers.count(func.name()) == 0) {
            continue;
        }
        for (const size_t caller : callers.at(func.name())) {
            if (!order[caller].same_as(func)) {
                consumers.insert(order[caller].name());
            }
        }
    }
    return consumers;
}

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

}  // namespace spillway::lowering
