#include "lowering/ragged/shorten.h"

#include "lowering/ragged/rewrite.h"

namespace spillway::lowering {
namespace {

bool is_in_launch(const Site &site) {
    return kernel_of(site) != nullptr || has_loop(site, ForType::Parallel);
}

bool calls(const Function &caller, const std::string &callee) {
    const std::vector<ExternFuncArgument> &arguments = caller.extern_arguments();
    return contains<Call>(caller,
                          [&](const Call *op) { return op->call_type == Call::Halide && op->name == callee; }) ||
           std::any_of(arguments.begin(), arguments.end(), [&](const ExternFuncArgument &argument) {
               return argument.is_func() && Function(argument.func).name() == callee;
           });
}

/** A cheap test that most pipelines fail: some integer that is loaded decides where or whether to read. */
bool may_have_lengths(const Environment &env) {
    const auto loads_integer = [](const Expr &e) {
        return contains<Call>(e, [](const Call *op) { return is_load(op) && !op->type.is_float(); });
    };
    bool found = false;
    for (const auto &[name, func] : env) {
        for (const StageDefinition &stage : definitions_of(func)) {
            found = found || loads_integer(stage.definition.predicate());
        }
        for_each_node<Let>(func, [&](const Let *op) { found = found || loads_integer(op->value); });
        for_each_node<Select>(func, [&](const Select *op) { found = found || loads_integer(op->condition); });
        for_each_node<Call>(func, [&](const Call *op) {
            found = found || (is_load(op) && std::any_of(op->args.begin(), op->args.end(), loads_integer));
        });
    }
    return found;
}

bool is_fused(const Function &func, const std::vector<Function> &stored) {
    return std::any_of(stored.begin(), stored.end(), [&](const Function &other) {
        const std::vector<StageDefinition> stages = definitions_of(other);
        return std::any_of(stages.begin(), stages.end(), [&](const StageDefinition &stage) {
            const LoopLevel &level = stage.definition.schedule().fuse_level().level;
            return !level.is_inlined() && (other.same_as(func) || level.func() == func.name());
        });
    });
}

/** A guard makes a vector's stores predicated, and LLVM aborts on a piece of one that has a single lane. */
bool has_odd_vectors(const Function &func, const std::string &var, const Rows &rows) {
    for (const StageDefinition &stage : definitions_of(func)) {
        const std::vector<Split> &splits = stage.definition.schedule().splits();
        for (const Dim &dim : stage.definition.schedule().dims()) {
            const auto split = std::find_if(splits.rbegin(), splits.rend(), [&](const Split &each) {
                return each.split_type == Split::SplitVar && each.inner == dim.var;
            });
            const bool is_other_var = std::count(func.args().begin(), func.args().end(), dim.var) != 0 &&
                                      dim.var != var && !expr_uses_var(rows.start + rows.length, dim.var);
            const bool is_safe =
                split == splits.rend() ? is_other_var : is_const_power_of_two_integer(split->factor).has_value();
            if (dim.for_type == ForType::Vectorized && !is_safe) {
                return true;
            }
        }
    }
    return false;
}

/** Empty if nothing in the Func's schedule or definition depends on its coordinates staying as they are. */
std::string obstacle_in(const Function &func, size_t dimension, const Rows &rows, const std::vector<Function> &stored) {
    const FuncSchedule &schedule = func.schedule();
    const std::string &var = func.args()[dimension];
    for (const Bound &bound : schedule.bounds()) {
        if (bound.var == var || expr_uses_var(rows.start + rows.length, bound.var)) {
            return "its schedule bounds " + bound.var;
        }
    }
    const std::vector<StorageDim> &dims = schedule.storage_dims();
    if (schedule.store_level() != schedule.compute_level() || schedule.ring_buffer().defined() ||
        std::any_of(dims.begin(), dims.end(), [](const StorageDim &dim) { return dim.fold_factor.defined(); })) {
        return "it slides, or its storage is folded";
    }
    if (has_odd_vectors(func, var, rows)) {
        return "its vectors are not split off by a power of two";
    }
    if (is_fused(func, stored)) {
        return "it is in a compute_with";
    }
    if (schedule.memoized() || !func.debug_file().empty() || func.is_tracing_loads() || func.is_tracing_stores() ||
        func.is_tracing_realizations()) {
        return "it is memoized, traced or dumped";
    }
    for (const StageDefinition &stage : definitions_of(func)) {
        if (contains<Call>(stage.definition.args()[dimension],
                           [](const Call *op) { return op->is_intrinsic(Call::scatter_gather); })) {
            return "an update scatters";
        }
        // These are evaluated before the guard that keeps a shifted coordinate within its row.
        std::vector<Expr> early = stage.definition.args();
        early.push_back(stage.definition.predicate());
        if (!is_const_zero(rows.start) && std::any_of(early.begin(), early.end(), [&](const Expr &e) {
                return contains<Call>(e, is_load) && expr_uses_var(e, var);
            })) {
            return "what an update writes depends on data along " + var;
        }
    }
    return "";
}

/** `variable` may be null. */
Interval constant_range_of(const Variable *variable) {
    if (variable != nullptr && variable->reduction_domain.defined()) {
        for (const ReductionVariable &rvar : variable->reduction_domain.domain()) {
            if (rvar.var == variable->name && is_const(rvar.min) && is_const(rvar.extent)) {
                return {rvar.min, rvar.min + rvar.extent - 1};
            }
        }
    }
    return Interval::everything();
}

class Shortening {
public:
    explicit Shortening(const std::vector<Function> &outputs) {
        substitute_wrappers(outputs);
        LoopNest nest(outputs);
        env = nest.funcs();
        for (const std::string &name : topological_order(outputs, env)) {
            const Function &func = env.at(name);
            if (!nest.is_output(func) && !has_storage(func)) {
                inlined.push_back(func);
                continue;
            }
            stored.push_back(func);
            if (!nest.any_site(func, is_in_launch)) {
                outside.insert(name);
            } else if (!func.has_extern_definition()) {
                enclosing[name] = names_of(nest.sites(name));
            }
        }
    }

    /** Shortens those of `placed` that it can, and the Funcs through which they are read. */
    std::map<std::string, Raggedness> run(const std::set<std::string> &placed) {
        std::set<std::string> links;
        for (const std::string &name : placed) {
            add_consumers(name, links);
        }
        std::map<std::string, Raggedness> found;
        for (Function &func : reverse_view(stored)) {
            const bool is_placed = placed.count(func.name()) != 0;
            if (enclosing.count(func.name()) == 0) {
                continue;
            }
            // An inline reduction is inside its consumer's guard. Any other producer would keep the loop running.
            const LoopLevel &level = func.schedule().compute_level();
            const bool is_link =
                links.count(func.name()) != 0 ||
                (!level.is_inlined() && found.count(level.func()) != 0 && found[level.func()].is_shortened);
            if (is_placed || is_link) {
                found[func.name()] = shorten(func, is_placed, is_link);
            }
        }
        return found;
    }

private:
    void add_consumers(const std::string &callee, std::set<std::string> &consumers) const {
        for (const auto &[name, func] : env) {
            if (name != callee && consumers.count(name) == 0 && calls(func, callee)) {
                consumers.insert(name);
                add_consumers(name, consumers);
            }
        }
    }

    /** Leaves only stored Funcs calling `func`. False if an extern stage reads it. */
    bool inline_callers(const Function &func) {
        std::vector<Function> on_the_way = {func};
        for (const Function &caller : inlined) {
            if (std::any_of(on_the_way.begin(), on_the_way.end(),
                            [&](const Function &callee) { return calls(caller, callee.name()); })) {
                on_the_way.push_back(caller);
            }
        }
        for (const Function &callee : reverse_view(on_the_way)) {
            for (const Function &caller : stored) {
                if (caller.has_extern_definition() && calls(caller, callee.name())) {
                    return false;
                }
                if (!callee.same_as(func) && calls(caller, callee.name())) {
                    inline_function(caller, callee);
                }
            }
        }
        return true;
    }

    /** Halide warms such a window up in iterations that a row's guard would skip. */
    bool has_sliding_producer(const Function &func) const {
        return std::any_of(enclosing.begin(), enclosing.end(), [&](const auto &entry) {
            const FuncSchedule &schedule = env.at(entry.first).schedule();
            return schedule.store_level() != schedule.compute_level() &&
                   std::any_of(entry.second.begin(), entry.second.end(),
                               [&](const auto &loop) { return std::get<0>(loop) == func.name(); });
        });
    }

    /** Of those dimensions that are read only at an RVar with constant bounds, other than in place. */
    std::map<std::string, Interval> used_ranges(const Function &func) const {
        std::vector<Interval> ranges(func.args().size(), Interval::nothing());
        for (const auto &entry : env) {
            const Function &caller = entry.second;
            if (caller.has_extern_definition() && calls(caller, func.name())) {
                return {};
            }
            for_each_node<Call>(caller, [&](const Call *op) {
                for (size_t i = 0; op->call_type == Call::Halide && op->name == func.name() && i < op->args.size();
                     i++) {
                    const Variable *arg = op->args[i].as<Variable>();
                    if (arg == nullptr || !caller.same_as(func) || arg->name != func.args()[i]) {
                        ranges[i].include(constant_range_of(arg));
                    }
                }
            });
        }
        std::map<std::string, Interval> used;
        for (size_t i = 0; i < ranges.size(); i++) {
            if (ranges[i].is_bounded() && !ranges[i].is_empty()) {
                used[func.args()[i]] = {simplify(ranges[i].min), simplify(ranges[i].max)};
            }
        }
        return used;
    }

    std::map<std::string, Interval> known_ranges(const Function &func) const {
        std::map<std::string, Interval> ranges;
        if (outside.count(func.name()) == 0) {
            ranges = used_ranges(func);
        }
        for (const Bound &bound : func.schedule().bounds()) {
            if (bound.min.defined() && bound.extent.defined() && !contains<Call>(bound.min + bound.extent) &&
                !contains<Variable>(bound.min + bound.extent, is_coordinate)) {
                ranges[bound.var] = {bound.min, simplify(bound.min + bound.extent - 1)};
            }
        }
        return ranges;
    }

    /** Empty if there are too many reads. */
    std::vector<Reader> readers_of(const Function &func) const {
        std::vector<Reader> readers;
        for (const Function &caller : stored) {
            for (const StageDefinition &stage : definitions_of(caller)) {
                Reader reader{caller, stage, {}, {}};
                Definition copy = stage.definition.get_copy();
                const bool is_whole = rewrite_reads(copy, func.name(), [&](const Read &read) {
                    reader.reads.push_back(read);
                    return read.args;
                });
                if (!is_whole) {
                    return {};
                }
                if (!reader.reads.empty()) {
                    reader.used = caller.same_as(func) ? reader.used : known_ranges(caller);
                    readers.push_back(reader);
                }
            }
        }
        return readers;
    }

    Raggedness shorten(Function &func, bool is_placed, bool is_link) {
        Raggedness result;
        std::set<std::string> consumers;
        add_consumers(func.name(), consumers);
        std::set<std::string> complete;
        std::set_difference(outside.begin(), outside.end(), consumers.begin(), consumers.end(),
                            std::inserter(complete, complete.end()));
        const size_t dimensions = inline_callers(func) ? func.args().size() : 0;
        for (size_t dimension = 0; dimension < dimensions; dimension++) {
            Motions motions(stored, enclosing.at(func.name()));
            const std::vector<Reader> readers = readers_of(func);
            RowFinding finding = find_rows(func, dimension, readers, motions, complete);
            if (finding.rows && (is_link || finding.rows->is_worth_sizing)) {
                finding.obstacle = has_sliding_producer(func) ? "a producer slides along its loops"
                                                              : obstacle_in(func, dimension, *finding.rows, stored);
                if (finding.obstacle.empty()) {
                    const bool is_sized = is_placed && finding.rows->is_worth_sizing;
                    rewrite_as_rows(func, dimension, *finding.rows, is_sized, readers, motions, result);
                }
            }
            result.obstacle = result.obstacle.empty() ? finding.obstacle : result.obstacle;
        }
        return result;
    }

    Environment env;
    std::vector<Function> stored, inlined;  // producers first
    std::set<std::string> outside;          // of any launch
    std::map<std::string, LoopNames> enclosing;
};

}  // namespace

std::map<std::string, Raggedness> shorten_ragged_funcs(const std::vector<Function> &outputs,
                                                       const std::set<std::string> &placed) {
    const Environment env = build_environment(outputs);
    if (placed.empty() || !may_have_lengths(env)) {
        return {};
    }
    // A Func's reads are known only once its consumers are rewritten, so a copy shows which are worth it.
    std::map<std::string, Raggedness> found = Shortening(deep_copy(outputs, env).first).run(placed);
    std::set<std::string> worthwhile;
    for (auto &[name, raggedness] : found) {
        if (raggedness.has_long_rows) {
            worthwhile.insert(name);
        }
        raggedness = {false, false, {}, raggedness.obstacle};
    }
    if (!worthwhile.empty()) {
        for (const auto &[name, raggedness] : Shortening(outputs).run(worthwhile)) {
            found[name] = raggedness;
        }
    }
    return found;
}

}  // namespace spillway::lowering
