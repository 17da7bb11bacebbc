#include "lowering/ragged/rows.h"

#include "lowering/ragged/markers.h"
#include "lowering/ragged/span.h"

namespace spillway::lowering {
namespace {

/** Up to this many elements, a guard costs more than it saves. */
constexpr int shortest_worthwhile_row = 32;

/** Writes out the integer Funcs that a length may hide behind, and drops what only annotates. */
class Expand : public IRMutator {
public:
    explicit Expand(const std::set<std::string> &stored) : outside(stored) {}

private:
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        constexpr int deepest = 4;
        if (op->is_tag() || is_length_marker(op)) {
            return mutate(op->args[0]);
        }
        Expr visited = IRMutator::visit(op);
        if (op->call_type != Call::Halide || op->type.is_float() || outside.count(op->name) != 0 || depth == deepest) {
            return visited;
        }
        const Function func(op->func);
        if (!func.is_pure() || !is_const_one(func.definition().predicate())) {
            return visited;
        }
        std::map<std::string, Expr> args;
        for (size_t i = 0; i < op->args.size(); i++) {
            args[func.args()[i]] = visited.as<Call>()->args[i];
        }
        const ScopedValue<int> scoped(depth, depth + 1);
        const Expr value = substitute_in_all_lets(func.values()[static_cast<size_t>(op->value_index)]);
        const Expr expanded = is_modest(value) ? substitute(args, mutate(value)) : Expr();
        return expanded.defined() && is_modest(expanded) ? expanded : visited;
    }

    const std::set<std::string> &outside;
    int depth = 0;
};

/** Whether the index has a Var whose range only Halide will know. A row must then take in nothing that the index
 * does not reach by itself, or the inputs would have to be larger. */
bool is_open(const Reader &reader, const Expr &index) {
    const std::set<std::string> swept = coordinates_outside_loads(index);
    return std::any_of(reader.func.args().begin(), reader.func.args().end(),
                       [&](const std::string &var) { return swept.count(var) != 0 && reader.used.count(var) == 0; });
}

/** A read, in terms of the Func's own coordinates wherever that is possible. */
struct Reach {
    const Reader *reader;
    const Read *read;
    Expr index;
    std::vector<Expr> conditions;
    Scope<Interval> ranges;
    std::set<std::string> loads;  // all that it makes of those that hold still
    Span span;
};

class RowFinder {
public:
    RowFinder(const Function &ragged, size_t along, Motions &all_motions, const std::set<std::string> &stored)
        : func(ragged), dimension(along), motions(all_motions), outside(stored) {}

    RowFinding find(const std::vector<Reader> &readers) {
        std::vector<Reach> reads;
        std::vector<Reach> own_reads;
        for (const Reader &reader : readers) {
            for (const Read &read : reader.reads) {
                if (!reads_what_it_writes(reader, read)) {
                    (is_own(reader) ? own_reads : reads).push_back(reach_of(reader, read));
                }
            }
        }
        if (reads.empty()) {
            return {};
        }
        Span span = reads.front().span;
        for (const Reach &reach : reads) {
            span.include(reach.span);
        }
        for (const Reach &reach : own_reads) {
            if (is_loaded(reach.span)) {
                span.include(reach.span);
            }
        }
        if (!is_loaded(span) || !has_loaded_length(span)) {
            return {std::nullopt, what_spoils_it(reads)};
        }
        if (!hold_own_reads(span, own_reads)) {
            return {std::nullopt, "its updates read past the length"};
        }
        for (const Reach &reach : reads) {
            if (is_open(*reach.reader, reach.read->args[dimension]) && !steady.used_by(span.start).empty() &&
                !steady.used_by(simplify(without_promises(reach.index) - span.start)).empty()) {
                return {std::nullopt, lacks_bound(reach)};
            }
        }
        return describe(span, readers, reads, own_reads);
    }

private:
    bool is_own(const Reader &reader) const {
        return reader.func.same_as(func);
    }

    /** Such a read is skipped along with the write. */
    bool reads_what_it_writes(const Reader &reader, const Read &read) const {
        const std::vector<Expr> &written = reader.stage.definition.args();
        return is_own(reader) && read.is_in_value &&
               std::equal(written.begin(), written.end(), read.args.begin(),
                          [](const Expr &a, const Expr &b) { return graph_equal(substitute_in_all_lets(a), b); });
    }

    static Expr own_variable(const std::string &name) {
        return Variable::make(Int(32), own_prefix + name);
    }

    bool holds_still(const Variable *op) const {
        return !is_coordinate(op) || starts_with(op->name, own_prefix) || steady.is_stand_in(op->name);
    }

    bool is_loaded(const Span &span) const {
        return span.is_bounded() && !steady.used_by(span.start + span.end).empty();
    }

    bool has_loaded_length(const Span &span) const {
        return !steady.used_by(span.length()).empty();
    }

    /** `e` with the read's other arguments as the Func's coordinates, and its loads as stand-ins. */
    Expr in_own_terms(const Reader &reader, const Read &read, Expr e) {
        if (!is_modest(e)) {
            return Variable::make(e.type(), fresh_name("intricate"));
        }
        e = Expand(outside).mutate(e);
        for (size_t i = 0; i < read.args.size(); i++) {
            if (i != dimension && !is_const(read.args[i]) && is_modest(read.args[i])) {
                e = substitute(Expand(outside).mutate(read.args[i]), own_variable(func.args()[i]), e);
            }
        }
        std::map<std::string, Expr> fixed;
        for_each_node<Call>(e, [&](const Call *load) {
            for_each_node<Variable>(Expr(load), [&](const Variable *op) {
                if (is_load(load) && !is_own(reader) && !holds_still(op)) {
                    const Motion motion = motions.of(reader.func, reader.stage, op);
                    if (motion.is_fixed) {
                        const std::string name = "added." + std::to_string(added.size());
                        fixed[op->name] = own_variable(added.emplace(motion.identity, name).first->second);
                    }
                }
            });
        });
        return steady.hide(substitute(fixed, e), [&](const Call *load) {
            return (load->call_type == Call::Image || outside.count(load->name) != 0) &&
                   !contains<Variable>(Expr(load), [&](const Variable *op) { return !holds_still(op); }) &&
                   !contains<Call>(Expr(load), [&](const Call *op) {
                       return op != load && (!op->is_intrinsic() || !op->is_pure() || op->type.is_float());
                   });
        });
    }

    Reach reach_of(const Reader &reader, const Read &read) {
        Reach reach{&reader, &read, in_own_terms(reader, read, read.args[dimension]), {}, {}, {}, {}};
        std::vector<Expr> conditions = telling_choices(reader, read, dimension, motions);
        conditions.insert(conditions.end(), read.guards.begin(), read.guards.end());
        for (const Expr &condition : conditions) {
            reach.conditions.push_back(in_own_terms(reader, read, condition));
        }
        for (const ReductionVariable &rvar : reader.stage.definition.schedule().rvars()) {
            reach.ranges.push(rvar.var, Interval(rvar.min, rvar.min + rvar.extent - 1));
        }
        note_variables(reach, reach.index);
        for (const Expr &condition : reach.conditions) {
            note_variables(reach, condition);
        }
        reach.span = span_of(reach.index, reach.conditions, reach.ranges);
        return reach;
    }

    void note_variables(Reach &reach, const Expr &e) const {
        reach.loads.merge(steady.used_by(e));
        for_each_node<Variable>(e, [&](const Variable *op) {
            if (!holds_still(op) && !reach.ranges.contains(op->name)) {
                reach.ranges.push(op->name, Interval::everything());
            }
        });
    }

    /** An update will run only where it writes within the span. Widens the span until that keeps its reads within. */
    bool hold_own_reads(Span &span, std::vector<Reach> &own_reads) {
        constexpr int most_rounds = 2;
        for (int round = 0; round < most_rounds && span.is_bounded(); round++) {
            const Span guarded = span;
            bool holds_all = true;
            for (Reach &reach : own_reads) {
                std::vector<Expr> conditions = reach.conditions;
                if (reach.read->is_in_value) {
                    const Expr &arg = reach.reader->stage.definition.args()[dimension];
                    const Expr written = in_own_terms(*reach.reader, *reach.read, substitute_in_all_lets(arg));
                    note_variables(reach, written);
                    conditions.insert(conditions.end(), {written >= guarded.start, written < guarded.end});
                }
                const Span reached =
                    is_loaded(reach.span) ? reach.span : span_of(reach.index, conditions, reach.ranges);
                if (!is_loaded(reach.span) && !guarded.covers(reached)) {
                    holds_all = false;
                    span.include(reached);
                }
            }
            if (holds_all) {
                return has_loaded_length(span);
            }
        }
        return false;
    }

    static std::string lacks_bound(const Reach &reach) {
        return reach.reader->func.name() + " reads it at a Var that has no bound in its schedule";
    }

    bool would_be_ragged_with_a_bound(const Reach &reach) {
        constexpr int any_extent = 1 << 20;
        Reader bounded = *reach.reader;
        for (const std::string &var : bounded.func.args()) {
            bounded.used.emplace(var, Interval(0, any_extent));
        }
        const Span span = reach_of(bounded, *reach.read).span;
        return !is_loaded(reach.span) && is_loaded(span) && has_loaded_length(span);
    }

    /** Empty unless some read looks as if it was meant to stop at a length. */
    std::string what_spoils_it(const std::vector<Reach> &reads) {
        const bool is_any_ragged = std::any_of(reads.begin(), reads.end(), [&](const Reach &reach) {
            return is_loaded(reach.span) && has_loaded_length(reach.span);
        });
        for (const Reach &reach : reads) {
            if (std::string obstacle = obstacle_to(reach); !obstacle.empty()) {
                return obstacle;
            }
            if (would_be_ragged_with_a_bound(reach)) {
                return lacks_bound(reach);
            }
        }
        for (const Reach &reach : reads) {
            if (is_any_ragged && !is_loaded(reach.span)) {
                return reach.reader->func.name() + " reads it past the length";
            }
        }
        return "";
    }

    /** Takes every load that does not follow the index for a length, and says why that is not so. */
    std::string obstacle_to(const Reach &reach) const {
        const std::set<std::string> swept = coordinates_outside_loads(reach.index);
        SteadyLoads hoped;
        const auto hide = [&](const Expr &e) {
            return hoped.hide(e, [&](const Call *load) {
                return !contains<Variable>(Expr(load), [&](const Variable *op) {
                    return !holds_still(op) && (swept.count(op->name) != 0 || op->reduction_domain.defined());
                });
            });
        };
        std::vector<Expr> conditions;
        std::transform(reach.conditions.begin(), reach.conditions.end(), std::back_inserter(conditions), hide);
        const Span span = span_of(hide(reach.index), conditions, reach.ranges);
        for (const std::string &name : span.is_bounded() ? hoped.used_by(span.length()) : std::set<std::string>()) {
            const Expr load = hoped.reveal(Variable::make(Int(32), name));
            const Call *call = load.as<Call>();
            if (call->call_type == Call::Halide && outside.count(call->name) == 0) {
                return "its length comes from " + call->name + ", which is computed in the same launch";
            }
            return "its length, from " + call->name + ", changes within one of its rows";
        }
        return "";
    }

    /** Each row of the Func is about to load its length, so whatever asks for that row must already do so. */
    bool loads_nothing_new(const Span &span, const std::vector<size_t> &row_dimensions, const std::vector<Reach> &reads,
                           const std::vector<Reach> &own_reads) {
        std::set<std::string> wanted = steady.used_by(span.start + span.end);
        for (const Reach &reach : own_reads) {
            for (const std::string &load : reach.loads) {
                wanted.erase(load);
            }
        }
        std::map<Expr, std::set<std::string>, IRDeepCompare> missing;
        for (const Reach &reach : reads) {
            std::vector<Expr> row;
            for (const size_t i : row_dimensions) {
                if (!is_modest(reach.read->args[i])) {
                    return false;
                }
                row.push_back(motions.of(reach.reader->func, reach.reader->stage, reach.read->args[i]).identity);
            }
            const Expr key = Call::make(Int(32), Call::bundle, row, Call::PureIntrinsic);
            std::set<std::string> &lacks = missing.emplace(key, wanted).first->second;
            for (const std::string &load : reach.loads) {
                lacks.erase(load);
            }
        }
        return std::all_of(missing.begin(), missing.end(), [](const auto &entry) { return entry.second.empty(); });
    }

    /** Undefined if the reader has no such variable. */
    Expr variable_for(const Reader &reader, const Expr &identity) {
        std::vector<Expr> candidates;
        for (const Expr &arg : reader.stage.definition.args()) {
            if (const Variable *op = arg.as<Variable>(); op != nullptr && is_coordinate(op)) {
                candidates.push_back(arg);
            }
        }
        for (const ReductionVariable &rvar : reader.stage.definition.schedule().rvars()) {
            candidates.push_back(Variable::make(Int(32), rvar.var));
        }
        const auto found = std::find_if(candidates.begin(), candidates.end(), [&](const Expr &candidate) {
            return equal(motions.of(reader.func, reader.stage, candidate).identity, identity);
        });
        return found != candidates.end() ? *found : Expr();
    }

    bool is_worth_sizing(const Span &span, const std::vector<Reach> &reads) {
        const Expr longest = find_constant_bound(span.end - 1, Direction::Upper);
        const Expr first = find_constant_bound(span.start, Direction::Lower);
        if (longest.defined() && first.defined() && can_prove(longest < first + shortest_worthwhile_row)) {
            return false;
        }
        return std::any_of(reads.begin(), reads.end(), [&](const Reach &reach) {
            const std::set<std::string> swept = coordinates_outside_loads(reach.index);
            return is_loaded(reach.span) && std::none_of(swept.begin(), swept.end(), [&](const std::string &name) {
                       return reach.ranges.contains(name) &&
                              motions.of(reach.reader->func, reach.reader->stage, Variable::make(Int(32), name)).moves;
                   });
        });
    }

    RowFinding describe(const Span &span, const std::vector<Reader> &readers, const std::vector<Reach> &reads,
                        const std::vector<Reach> &own_reads) {
        const Expr ends = steady.reveal(span.start + span.end);
        std::map<std::string, Expr> names;
        std::vector<size_t> row_dimensions;
        for (size_t i = 0; i < func.args().size(); i++) {
            if (expr_uses_var(ends, own_prefix + func.args()[i])) {
                names[own_prefix + func.args()[i]] = Variable::make(Int(32), func.args()[i]);
                row_dimensions.push_back(i);
            }
        }
        for (const StageDefinition &stage : definitions_of(func)) {
            for (const size_t i : row_dimensions) {
                if (!equal(stage.definition.args()[i], Variable::make(Int(32), func.args()[i]))) {
                    return {std::nullopt, "an update goes from one row to another"};
                }
            }
        }
        if (!loads_nothing_new(span, row_dimensions, reads, own_reads)) {
            return {std::nullopt, "some of its rows are read without their length"};
        }
        Rows rows;
        for (const auto &[identity, name] : added) {
            if (!expr_uses_var(ends, own_prefix + name)) {
                continue;
            }
            rows.added.push_back({unique_name("spillway_row"), {}});
            names[own_prefix + name] = Variable::make(Int(32), rows.added.back().name);
            for (const Reader &reader : readers) {
                rows.added.back().in_readers.push_back(is_own(reader) ? names[own_prefix + name]
                                                                      : variable_for(reader, identity));
                if (!rows.added.back().in_readers.back().defined()) {
                    return {std::nullopt, reader.func.name() + " reads it without knowing the row"};
                }
            }
        }
        const auto finish = [&](const Expr &e) { return substitute(names, steady.reveal(e)); };
        rows.start = finish(span.start);
        rows.length = finish(span.length());
        rows.last = finish(simplify(span.end - 1));
        rows.is_worth_sizing = is_worth_sizing(span, reads);
        return {rows, ""};
    }

    static inline const std::string own_prefix = "spillway.own.";

    const Function &func;
    const size_t dimension;
    Motions &motions;
    const std::set<std::string> &outside;
    SteadyLoads steady;
    std::map<Expr, std::string, IRDeepCompare> added;  // by their identity
};

}  // namespace

RowFinding find_rows(const Function &func, size_t dimension, const std::vector<Reader> &readers, Motions &motions,
                     const std::set<std::string> &outside) {
    return RowFinder(func, dimension, motions, outside).find(readers);
}

std::vector<Expr> telling_choices(const Reader &reader, const Read &read, size_t dimension, Motions &motions) {
    if (is_open(reader, read.args[dimension])) {
        return {};
    }
    const std::set<std::string> in_index = coordinates_outside_loads(read.args[dimension]);
    std::set<std::string> swept;
    for (const std::string &name : in_index) {
        if (!motions.of(reader.func, reader.stage, Variable::make(Int(32), name)).is_fixed) {
            swept.insert(name);
        }
    }
    const auto follows_index = [&](const Call *op) {
        return is_load(op) &&
               contains<Variable>(Expr(op), [&](const Variable *each) { return swept.count(each->name) != 0; });
    };
    std::vector<Expr> telling;
    std::copy_if(read.choices.begin(), read.choices.end(), std::back_inserter(telling), [&](const Expr &choice) {
        return !contains<Call>(choice, follows_index) || contains<And>(choice) || contains<Or>(choice);
    });
    for (const auto &[name, range] : reader.used) {
        if (in_index.count(name) != 0) {
            telling.insert(telling.end(),
                           {range.min <= Variable::make(Int(32), name), Variable::make(Int(32), name) <= range.max});
        }
    }
    return telling;
}

}  // namespace spillway::lowering
