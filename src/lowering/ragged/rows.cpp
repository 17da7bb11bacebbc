#include "lowering/ragged/rows.h"

#include "lowering/ragged/markers.h"
#include "lowering/ragged/ragged.h"

namespace spillway::lowering {
namespace {

/** Up to this many elements, a guard costs more than it saves. */
constexpr int shortest_worthwhile_row = 32;

Expr own_variable(const std::string &name) {
    return Variable::make(Int(32), own_prefix + name);
}

bool reads_a_func(const Expr &e) {
    return contains<Call>(e, [](const Call *op) { return op->call_type == Call::Halide; });
}

/** Writes out the inlined integer Funcs that a length may hide behind, and drops what only annotates. */
class Expand : public IRMutator {
    using IRMutator::visit;

    Expr visit(const Call *op) override {
        constexpr int deepest = 4;
        if (op->is_tag() || is_region_promise(op)) {
            return mutate(op->args[0]);
        }
        Expr visited = IRMutator::visit(op);
        if (op->call_type != Call::Halide || op->type.is_float() || !op->func.defined() || depth == deepest) {
            return visited;
        }
        const Function func(op->func);
        if (has_storage(func)) {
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

    int depth = 0;
};

class RowFinder {
public:
    RowFinder(const Function &ragged, size_t along, Motions &all_motions, const std::set<std::string> &stored)
        : func(ragged), dimension(along), motions(all_motions), outside(stored) {}

    RowFinding find(const std::vector<Reader> &readers) {
        for (const Reader &reader : readers) {
            reader_names.insert(reader.func.name());
        }
        for (const Reader &reader : readers) {
            for (const Read &read : reader.reads) {
                reaches.push_back(reach_of(reader, read));
            }
        }
        std::optional<Span> asked;
        for (const Reach &reach : reaches) {
            if (!reach.is_own) {
                asked = asked.value_or(reach.span);
                asked->include(reach.span);
            }
        }
        if (!asked || !is_ragged(*asked, symbols)) {
            return {std::nullopt, find_obstacle(reaches, symbols)};
        }
        Span span = *asked;
        for (const Reach &reach : reaches) {
            span.include(reach.is_own ? beyond_what_it_writes(reach, span) : span);
        }
        if (!is_ragged(span, symbols)) {
            return {std::nullopt, "its updates read past the length"};
        }
        return describe(span, readers);
    }

private:
    /** A reader that is in no launch has the launch inside it, and is still being computed. */
    bool is_complete(const Call *load) const {
        return load->call_type == Call::Image ||
               (outside.count(load->name) != 0 && reader_names.count(load->name) == 0);
    }

    /** `e` with the read's other arguments, and the coordinates that were added for it, as the Func's own. */
    Expr in_own_terms(const Reach &reach, Expr e) const {
        if (!is_modest(e)) {
            return Variable::make(e.type(), fresh_name("intricate"));
        }
        e = Expand().mutate(e);
        const std::vector<Expr> &args = reach.read->args;
        for (size_t i = 0; i < args.size(); i++) {
            if (i != dimension && !is_const(args[i]) && is_modest(args[i]) &&
                !contains<Call>(args[i], [](const Call *op) { return op->call_type == Call::Extern; })) {
                e = substitute(Expand().mutate(args[i]), own_variable(func.args()[i]), e);
            }
        }
        for (const auto &[identity, name] : added) {
            e = reach.row.count(name) != 0 ? substitute(reach.row.at(name), own_variable(name), e) : e;
        }
        return e;
    }

    /** One for each of the reader's variables that picks a load in `e`, and holds still while the Func is computed. */
    void add_coordinates(Reach &reach, const Expr &e) {
        for_each_node<Call>(in_own_terms(reach, e), [&](const Call *load) {
            for_each_node<Variable>(is_load(load) && !reach.is_own ? Expr(load) : 0, [&](const Variable *op) {
                const Motion motion = is_swept(op) ? motion_of(reach, op) : Motion{Expr(), false, false, false};
                if (motion.is_fixed) {
                    reach.row.emplace(added.emplace(motion.identity, unique_name("spillway_row")).first->second, op);
                }
            });
        });
    }

    Motion motion_of(const Reach &reach, const Expr &e) const {
        return is_modest(e) ? motions.of(*reach.reader, *reach.read, e)
                            : Motion{Variable::make(Int(32), fresh_name("intricate")), false, true, false, true};
    }

    Reach reach_of(const Reader &reader, const Read &read) {
        Reach reach{&reader, &read, reader.func.same_as(func), {}, {}, {}, {}, {}, {}};
        for (size_t i = 0; i < read.args.size(); i++) {
            reach.row[func.args()[i]] = read.args[i];
        }
        // All of them first, since one condition may test the row whose length another loads.
        for (const std::vector<Expr> &all : {read.guards, read.choices, {read.args[dimension]}}) {
            for (const Expr &e : all) {
                add_coordinates(reach, e);
            }
        }
        for (const Expr &guard : read.guards) {
            reach.guards.push_back(in_own_terms(reach, guard));
        }
        for (const Expr &choice : read.choices) {
            reach.choices.push_back(in_own_terms(reach, choice));
        }
        reach.index = in_own_terms(reach, read.args[dimension]);
        for (const std::vector<Expr> &all : {reach.guards, reach.choices, {reach.index}}) {
            for (const Expr &e : all) {
                reach.loads.merge(symbols.loads_behind(e));
            }
        }
        reach.span = facts_at(reach, symbols).span_of(reach.index);
        return reach;
    }

    /** Such a read is skipped along with the write. */
    bool reads_what_it_writes(const Reach &reach) const {
        return reach.is_own && reach.read->place == Read::Place::Value &&
               graph_equal(substitute_in_all_lets(reach.reader->stage.definition.args()[dimension]),
                           reach.read->args[dimension]);
    }

    /** What an update's read adds to `span`, given that it writes only within that. */
    Span beyond_what_it_writes(const Reach &reach, const Span &span) {
        if (reads_what_it_writes(reach)) {
            return span;
        }
        if (reach.read->place != Read::Place::Value) {
            return reach.span;
        }
        const Expr written =
            in_own_terms(reach, substitute_in_all_lets(reach.reader->stage.definition.args()[dimension]));
        Facts facts = facts_at(reach, symbols);
        return {facts.is_ordered(written, reach.index) ? span.start : reach.span.start,
                facts.is_ordered(reach.index, written) ? span.end : reach.span.end};
    }

    /** Gives a read that has no load for an added coordinate the variable that takes the same values, if it has one. */
    bool find_variable(Reach &reach, const Expr &identity, const std::string &name) const {
        std::vector<Expr> candidates = reach.reader->stage.definition.args();
        for (const ReductionVariable &rvar : reach.reader->stage.definition.schedule().rvars()) {
            candidates.push_back(Variable::make(Int(32), rvar.var));
        }
        for (const Expr &candidate : reach.is_own ? std::vector<Expr>() : candidates) {
            if (candidate.as<Variable>() != nullptr && equal(motion_of(reach, candidate).identity, identity)) {
                reach.row.emplace(name, candidate);
            }
        }
        return reach.is_own || reach.row.count(name) != 0;
    }

    /** Of all the coordinates that tell rows apart, together. */
    Motion motion_of_row(const Reach &reach, const std::vector<std::string> &coordinates) const {
        std::vector<Expr> row;
        row.reserve(coordinates.size());
        for (const std::string &name : coordinates) {
            row.push_back(reach.row.at(name));
        }
        return motion_of(reach, Call::make(Int(32), Call::bundle, row, Call::PureIntrinsic));
    }

    /** Whether stock Halide makes the load for every row that the Func is computed or read at. */
    bool is_loaded_anyway(const Expr &load, const std::vector<std::string> &coordinates) const {
        std::map<Expr, bool, IRDeepCompare> is_made_for;  // all the rows of that identity
        ExprSet rows_without_it;
        for (const Reach &reach : reaches) {
            if (reach.is_own) {
                continue;
            }
            const Motion row = motion_of_row(reach, coordinates);
            // Under a test of the row alone, or of a parameter, Halide may ask for fewer of the reader's loads than of
            // the rows'.
            const auto leaves_out_rows = [](const Expr &guard) {
                const auto follows_row = [](const Call *op) {
                    return is_load(op) && contains<Variable>(Expr(op), is_coordinate);
                };
                return !is_const(guard) && !contains<Variable>(guard, is_swept) && !contains<Call>(guard, follows_row);
            };
            const bool makes_it =
                reach.loads.count(load) != 0 && std::none_of(reach.guards.begin(), reach.guards.end(), leaves_out_rows);
            is_made_for[row.identity] |= makes_it && row.is_whole;
            // A condition may keep a load from some rows, and not a read in a predicate, or our copy of a Func's load.
            const bool may_escape = reach.read->place == Read::Place::Predicate || reads_a_func(load) ||
                                    reads_a_func(Expand().mutate(row.identity));
            if (!makes_it || (may_escape && !row.is_whole)) {
                if (row.overshoots) {
                    return false;
                }
                rows_without_it.insert(row.identity);
            }
        }
        // Halide computes the rows between those of two reads too. Their loads must be between those reads' loads.
        const auto is_monotonic_index = [&](const Expr &index) {
            std::set<std::string> used;
            for_each_node<Variable>(index, [&](const Variable *op) {
                if (is_coordinate(op)) {
                    used.insert(op->name);
                }
            });
            return used.empty() || (used.size() == 1 && is_monotonic(index, *used.begin()) != Monotonic::Unknown);
        };
        const std::vector<Expr> &indices = load.as<Call>()->args;
        return (is_made_for.size() == 1 || std::all_of(indices.begin(), indices.end(), is_monotonic_index)) &&
               std::all_of(rows_without_it.begin(), rows_without_it.end(),
                           [&](const Expr &row) { return is_made_for[row]; });
    }

    bool is_worth_sizing(const Span &span) const {
        const Expr length = symbols.reveal(simplify(span.start.defined() ? span.end - span.start : span.end));
        if (constant_integer_bounds(length) <= shortest_worthwhile_row) {
            return false;
        }
        return std::any_of(reaches.begin(), reaches.end(), [&](const Reach &reach) {
            const std::set<std::string> swept = coordinates_outside_loads(reach.index);
            return !reach.is_own && is_ragged(reach.span, symbols) &&
                   std::none_of(swept.begin(), swept.end(), [&](const std::string &name) {
                       return !starts_with(name, own_prefix) && motion_of(reach, Variable::make(Int(32), name)).moves;
                   });
        });
    }

    RowFinding describe(const Span &span, const std::vector<Reader> &readers) {
        const bool is_segment = !symbols.loads_behind(span.start).empty();
        const Expr ends = symbols.reveal(is_segment ? span.start + span.end : span.end);
        Rows rows;
        std::vector<std::string> coordinates;
        for (size_t i = 0; i < func.args().size(); i++) {
            if (expr_uses_var(ends, own_prefix + func.args()[i])) {
                coordinates.push_back(func.args()[i]);
                if (!is_always_pure(func, i)) {
                    return {std::nullopt, "an update goes from one row to another"};
                }
            }
        }
        // These two indices get copied, to where Halide may ask for more of the Func that gives them.
        const auto gathers_from_a_func = [](const Expr &index) {
            return contains<Call>(index, [](const Call *op) {
                return op->call_type == Call::Halide && contains<Variable>(Expr(op), is_swept);
            });
        };
        for (const StageDefinition &stage : definitions_of(func)) {
            const Expr written = substitute_in_all_lets(stage.definition.args()[dimension]);
            if (!is_modest(written) ||
                (!is_const_one(stage.definition.predicate()) && gathers_from_a_func(Expand().mutate(written)))) {
                return {std::nullopt, "an update with a where writes where another Func says"};
            }
        }
        for (const auto &[identity, name] : added) {
            if (!expr_uses_var(ends, own_prefix + name)) {
                continue;
            }
            coordinates.push_back(name);
            rows.added.push_back(name);
            for (Reach &reach : reaches) {
                if (!find_variable(reach, identity, name)) {
                    return {std::nullopt, reach.reader->func.name() + " reads it without knowing the row"};
                }
            }
        }
        for (const Expr &load : symbols.loads_behind(ends)) {
            if (!is_loaded_anyway(load, coordinates)) {
                return {std::nullopt, "some of its rows are read without their length"};
            }
        }

        std::map<std::string, Expr> names;
        for (const std::string &name : coordinates) {
            names[own_prefix + name] = Variable::make(Int(32), name);
        }
        rows.start = is_segment ? substitute(names, symbols.reveal(span.start)) : Expr();
        rows.end = substitute(names, symbols.reveal(span.end));
        rows.is_worth_sizing = is_worth_sizing(span);
        rows.accesses.resize(readers.size());
        for (const Reach &reach : reaches) {
            RowAccess access;
            for (const std::string &name : rows.added) {
                access.added.push_back(reach.is_own ? Variable::make(Int(32), name) : reach.row.at(name));
            }
            access.overshoots = !reach.is_own && motion_of_row(reach, coordinates).overshoots;
            access.needs_test = !reads_what_it_writes(reach) &&
                                (!reach.choices.empty() || may_pass_a_bound(reach) || access.overshoots);
            if (access.needs_test && gathers_from_a_func(reach.index)) {
                return {std::nullopt, reach.reader->func.name() + " selects it at an index that another Func gives"};
            }
            rows.accesses[static_cast<size_t>(reach.reader - readers.data())].push_back(access);
        }
        return {rows, ""};
    }

    const Function &func;
    const size_t dimension;
    Motions &motions;
    const std::set<std::string> &outside;
    std::set<std::string> reader_names;
    Symbols symbols{[this](const Call *load) { return is_complete(load); }, std::not_fn(is_swept)};
    std::vector<Reach> reaches;
    std::map<Expr, std::string, IRDeepCompare> added;  // by their identity
};

/** A cheap test that most reads fail. A condition's load is no length if it follows all that the index alone does. */
bool may_stop_at_a_length(const Read &read, size_t dimension) {
    std::set<std::string> along = coordinates_outside_loads(read.args[dimension]);
    for (size_t i = 0; i < read.args.size(); i++) {
        for_each_node<Variable>(i != dimension ? read.args[i] : 0, [&](const Variable *op) { along.erase(op->name); });
    }
    const auto loads_integer = [](const Call *op) { return is_load(op) && !op->type.is_float(); };
    const auto has_length = [&](const Expr &condition) {
        return contains<Call>(is_modest(condition) ? Expand().mutate(condition) : condition, [&](const Call *op) {
            const auto follows = [&](const std::string &name) { return expr_uses_var(op, name); };
            return loads_integer(op) && (along.empty() || !std::all_of(along.begin(), along.end(), follows));
        });
    };
    return contains<Call>(read.args[dimension], loads_integer) ||
           std::any_of(read.guards.begin(), read.guards.end(), has_length) ||
           std::any_of(read.choices.begin(), read.choices.end(), has_length);
}

}  // namespace

RowFinding find_rows(const Function &func, size_t dimension, const std::vector<Reader> &readers, Motions &motions,
                     const std::set<std::string> &outside) {
    const bool is_worth_a_look = std::any_of(readers.begin(), readers.end(), [&](const Reader &reader) {
        return std::any_of(reader.reads.begin(), reader.reads.end(),
                           [&](const Read &read) { return may_stop_at_a_length(read, dimension); });
    });
    return is_worth_a_look ? RowFinder(func, dimension, motions, outside).find(readers) : RowFinding();
}

}  // namespace spillway::lowering
