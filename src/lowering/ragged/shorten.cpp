#include "lowering/ragged/ragged.h"

#include "lowering/ragged/rewrite.h"

namespace spillway::lowering {
namespace {

/** A cheap test that most pipelines fail. Something is limited by an integer that is loaded for a whole row, and so by
 * fewer than all of a definition's coordinates. */
bool may_have_lengths(const Definition &definition) {
    const auto count_coordinates = [](const auto &root) {
        std::set<std::string> names;
        for_each_node<Variable>(root, [&](const Variable *op) {
            if (is_coordinate(op)) {
                names.insert(op->name);
            }
        });
        return names.size();
    };
    const Expr whole = as_one_expression(definition);
    const size_t all = count_coordinates(whole);
    return contains<Call>(whole, [&](const Call *op) {
        return is_load(op) && !op->type.is_float() && count_coordinates(Expr(op)) < all;
    });
}

class Shortening {
public:
    explicit Shortening(const std::vector<Function> &outputs) : nest(outputs), graph(nest) {
        context = {outputs.front().output_buffers().front(), [this](const Call *call) { return values_of(call); }};
        for (const Function &func : graph.stored) {
            if (!nest.any_site(func, in_launch)) {
                outside.insert(func.name());
            } else if (!func.has_extern_definition()) {
                for (const Site &site : nest.sites(func.name())) {
                    enclosing[func.name()].merge(names_of(site));
                    for (const Loop &loop : site) {
                        inside[loop.func].emplace(func.name(), func);
                    }
                }
            }
            for (const Site &site : nest.sites(func.name())) {
                slid.merge(names_of(slides_along(func, site)));
            }
            for (const StageDefinition &stage : definitions_of(func)) {
                if (const LoopLevel &level = stage.definition.schedule().fuse_level().level; !level.is_inlined()) {
                    computed_with.insert({func.name(), level.func()});
                }
                for (const Specialization &special : stage.definition.specializations()) {
                    for_each_node<Variable>(special.condition,
                                            [&](const Variable *op) { specialized_on[op->name].insert(func.name()); });
                }
            }
            if (func.schedule().memoized()) {
                memoized.merge(find_transitive_calls(func));
            }
        }
    }

    /** Shortens those of `placed` that it can, and the Funcs through which they are read. */
    std::map<std::string, Raggedness> run(const std::set<std::string> &placed) {
        const std::set<std::string> links = graph.consumers_of(placed);
        std::map<std::string, Raggedness> found;
        for (Function func : reverse_view(graph.stored)) {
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
    Interval values_of(const Call *call) {
        if (value_bounds.empty()) {
            const Environment env = build_environment(nest.outputs());
            value_bounds = compute_function_value_bounds(topological_order(nest.outputs(), env), env);
        }
        return value_bounds.at({call->name, call->value_index});
    }

    /** In the schedules of the Funcs around it and inside it. */
    std::string obstacle_around(const Function &func, const Rows &rows) {
        const LoopNames &around = enclosing.at(func.name());
        const auto is_around = [&](const std::string &name) {
            return std::any_of(around.begin(), around.end(),
                               [&](const auto &loop) { return std::get<0>(loop) == name; });
        };
        // Halide warms a window up in iterations before the first. A row's guard would skip those of the Func's own
        // loops, and those of the loops around it would load lengths before the first.
        if (std::any_of(slid.begin(), slid.end(), [&](const auto &loop) {
                return std::get<0>(loop) == func.name() || around.count(loop) != 0;
            })) {
            return "a producer slides along its loops, or along those around it";
        }
        // That can give it rows whose lengths stock Halide does not load.
        if (computed_with.count(func.name()) != 0 ||
            std::any_of(computed_with.begin(), computed_with.end(), is_around)) {
            return "it is in a compute_with";
        }
        // Around a producer, Halide narrows the Func's region to its tile, which for fused rows can take in others.
        for (const StageDefinition &stage :
             inside[func.name()].empty() ? std::vector<StageDefinition>() : definitions_of(func)) {
            for (const std::string &var : func.args()) {
                if (rows.depend_on(var) && descent_of(var, stage.definition.schedule()).is_fused) {
                    return "its rows are in a fused loop, with a producer inside";
                }
            }
        }
        // A consumer may then do without a load that the rows would still make.
        for (const auto &[parameter, specialized] : specialized_on) {
            for (const std::string &name : rows.depend_on(parameter) ? specialized : std::set<std::string>()) {
                if (name != func.name() && !is_around(name)) {
                    return name + " is specialized on a parameter that its length depends on";
                }
            }
        }
        // Guarding a tail makes the last tile partial, and whatever rounds that up would go past the end.
        for (const auto &[name, producer] : inside[func.name()]) {
            if (needs_whole_tiles(producer)) {
                return name + " is computed inside it, and needs whole tiles";
            }
        }
        return "";
    }

    /** Empty if nothing in the schedule needs the Func to be computed and stored as it is. */
    std::string obstacle_in(const Function &func, size_t dimension, const Rows &rows,
                            const std::vector<Reader> &readers) {
        const FuncSchedule &schedule = func.schedule();
        const std::string &var = func.args()[dimension];
        for (const Bound &bound : schedule.bounds()) {
            if (bound.var == var || rows.depend_on(bound.var)) {
                return "its schedule bounds " + bound.var;
            }
        }
        const std::vector<StorageDim> &dims = schedule.storage_dims();
        if (schedule.store_level() != schedule.compute_level() || schedule.ring_buffer().defined() ||
            std::any_of(dims.begin(), dims.end(), [](const StorageDim &dim) { return dim.fold_factor.defined(); })) {
            return "it slides, or its storage is folded";
        }
        if (std::string obstacle = obstacle_around(func, rows); !obstacle.empty()) {
            return obstacle;
        }
        if (memoized.count(func.name()) != 0 || !func.debug_file().empty() || func.is_tracing_loads() ||
            func.is_tracing_stores() || func.is_tracing_realizations()) {
            return "it is memoized, traced or dumped";
        }
        const auto is_across_a_row = [&](const std::string &other) {
            return std::count(func.args().begin(), func.args().end(), other) != 0 && other != var &&
                   !rows.depend_on(other);
        };
        for (const StageDefinition &stage : definitions_of(func)) {
            if (has_odd_vectors(stage.definition.schedule(), is_across_a_row)) {
                return "its vectors are not split off by a power of two";
            }
            if (rows.start.defined() && func.outputs() > 1 && stage.definition.schedule().atomic()) {
                return "it is a segment of a Tuple, with an atomic update";
            }
            if (contains<Call>(stage.definition.args()[dimension], [](const Call *op) {
                    return op->is_intrinsic(Call::scatter_gather) || op->call_type == Call::Extern;
                })) {
                return "an update scatters, or writes where an extern call says";
            }
        }
        for (size_t i = 0; i < readers.size(); i++) {
            const std::vector<RowAccess> &accesses = rows.accesses[i];
            if (std::any_of(accesses.begin(), accesses.end(), [](const RowAccess &each) { return each.needs_test; }) &&
                has_odd_vectors(readers[i].stage.definition.schedule(), [](const std::string &) { return false; })) {
                return "the vectors of " + readers[i].func.name() + " are not split off by a power of two";
            }
        }
        return "";
    }

    Raggedness shorten(Function &func, bool is_placed, bool is_link) {
        const LoopNames &loops = enclosing.at(func.name());
        Motions &around = motions.try_emplace(loops, graph, slid, loops).first->second;
        Raggedness result;
        const size_t dimensions = func.args().size();
        std::optional<std::vector<Reader>> readers = graph.readers_of(func);
        for (size_t dimension = 0; readers && dimension < dimensions; dimension++) {
            RowFinding finding = find_rows(func, dimension, *readers, around, outside);
            if (finding.rows && (is_link || finding.rows->is_worth_sizing)) {
                finding.obstacle = obstacle_in(func, dimension, *finding.rows, *readers);
                if (finding.obstacle.empty()) {
                    const bool is_sized = is_placed && finding.rows->is_worth_sizing;
                    rewrite_as_rows(func, dimension, *finding.rows, is_sized, *readers, context, result);
                    // Any other tail would compute rows whose length nothing has asked for.
                    guard_tails(func);
                    for (const auto &[name, producer] : inside[func.name()]) {
                        guard_tails(producer);
                    }
                    readers = graph.readers_of(func);
                }
            }
            result.obstacle = result.obstacle.empty() ? finding.obstacle : result.obstacle;
        }
        return result;
    }

    LoopNest nest;  // its Sites hold only until a Func is rewritten
    const CallGraph graph;
    RewriteContext context;
    FuncValueBounds value_bounds;
    std::set<std::string> outside;  // of any launch
    std::set<std::string> computed_with;
    Environment memoized;  // with all that they call, which goes into their keys
    std::map<std::string, LoopNames> enclosing;
    std::map<std::string, Environment> inside;                    // each Func's loops
    std::map<std::string, std::set<std::string>> specialized_on;  // each parameter
    LoopNames slid;
    std::map<LoopNames, Motions> motions;
};

}  // namespace

std::map<std::string, Raggedness> shorten_ragged_funcs(const std::vector<Function> &outputs,
                                                       const std::set<std::string> &placed) {
    const Environment env = build_environment(outputs);
    const auto has_lengths = [](const Environment::value_type &entry) {
        const std::vector<StageDefinition> stages = definitions_of(entry.second);
        return std::any_of(stages.begin(), stages.end(),
                           [](const StageDefinition &stage) { return may_have_lengths(stage.definition); });
    };
    if (placed.empty() || std::none_of(env.begin(), env.end(), has_lengths)) {
        return {};
    }
    // A Func's reads are known only once its consumers are rewritten, so a copy shows which are worth it.
    const std::vector<Function> copies = deep_copy(outputs, env).first;
    substitute_wrappers(copies);
    std::map<std::string, Raggedness> found = Shortening(copies).run(placed);
    std::set<std::string> worthwhile;
    for (auto &[name, raggedness] : found) {
        if (raggedness.has_long_rows) {
            worthwhile.insert(name);
        }
        raggedness = {false, false, {}, raggedness.obstacle};
    }
    if (!worthwhile.empty()) {
        substitute_wrappers(outputs);
        for (const auto &[name, raggedness] : Shortening(outputs).run(worthwhile)) {
            found[name] = raggedness;
        }
    }
    return found;
}

}  // namespace spillway::lowering
