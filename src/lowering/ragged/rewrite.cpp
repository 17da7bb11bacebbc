#include "lowering/ragged/rewrite.h"

#include <numeric>

#include "lowering/ragged/markers.h"
#include "lowering/ragged/span.h"

namespace spillway::lowering {
namespace {

/** For Halide's bounds inference, which can't see that two loads cancel. It need hold only where `e` is evaluated. */
Expr within(const Expr &e, const Expr &first, const Expr &last) {
    // Halide ignores a promise about a single point.
    const bool is_loaded_point = contains<Call>(e, is_load) && coordinates_outside_loads(e).empty();
    return is_loaded_point ? clamp(e, first, last) : promise_clamped(e, first, last);
}

/** The simplifier cancels a load of a Func only against itself as a variable. */
Expr difference(const Expr &index, const Expr &start) {
    SteadyLoads steady;
    const Expr hidden = without_promises(steady.hide(index - start, [](const Call *) { return true; }));
    return is_modest(hidden) ? steady.reveal(substitute_in_all_lets(simplify(hidden))) : index - start;
}

class RowRewriter {
public:
    RowRewriter(Function &ragged, size_t along, const Rows &found)
        : func(ragged), dimension(along), rows(found), var(func.args()[along]) {}

    void rewrite_reader(const Reader &reader, size_t index, Motions &motions) const {
        Definition definition = reader.stage.definition;
        const bool is_pure_update = reader.func.same_as(func) && is_pure_in(definition);
        rewrite_reads(definition, func.name(), [&](const Read &read) {
            std::vector<Expr> args = read.args;
            for (const AddedCoordinate &added : rows.added) {
                args.push_back(added.in_readers[index]);
            }
            args[dimension] = is_pure_update ? Variable::make(Int(32), position)
                                             : from_start(args, telling_choices(reader, read, dimension, motions));
            return args;
        });
    }

    void add_coordinates() const {
        std::vector<std::string> args = func.args();
        for (const AddedCoordinate &added : rows.added) {
            args.push_back(added.name);
            func.schedule().storage_dims().push_back({added.name, Expr(), Expr(), Expr(), true});
            for (StageDefinition &stage : definitions_of(func)) {
                stage.definition.args().push_back(Variable::make(Int(32), added.name));
                std::vector<Dim> &dims = stage.definition.schedule().dims();
                dims.insert(dims.end() - 1,
                            {added.name, ForType::Serial, DeviceAPI::None, DimType::PureVar, Partition::Auto});
            }
        }
        std::vector<Parameter> buffers;
        for (const Parameter &buffer : func.output_buffers()) {
            buffers.emplace_back(buffer.type(), true, static_cast<int>(args.size()), buffer.name());
        }
        // Nothing else changes a Func's arguments in place.
        const Function &f = func;
        func.update_with_deserialization(f.name(), f.origin_name(), f.output_types(), f.required_types(), AnyDims, args,
                                         f.schedule(), f.definition(), f.updates(), "", buffers, {}, "",
                                         NameMangling::Default, DeviceAPI::Host, Expr(), false, false, false,
                                         f.get_trace_tags(), f.should_not_profile(), f.frozen());
    }

    void rewrite_own(Definition &definition, const Expr &length) const {
        Expr written = Variable::make(Int(32), var);
        Expr zero = 0;
        if (is_pure_in(definition)) {
            shift(definition);
        } else {
            written = difference(substitute_in_all_lets(definition.args()[dimension]), rows.start);
            written = common_subexpression_elimination(written);
            zero = contains<Call>(written, is_load) ? mark_limit(0) : zero;
            definition.args()[dimension] = within(written, 0, max(rows.length - 1, 0));
        }
        const std::vector<Dim> &dims = definition.schedule().dims();
        const bool has_vectors =
            std::any_of(dims.begin(), dims.end(), [](const Dim &dim) { return dim.for_type == ForType::Vectorized; });
        const Expr is_within = written < length;
        definition.predicate() =
            definition.predicate() && written >= zero && (has_vectors ? likely(is_within) : is_within);

        // Any other tail would compute rows whose length nothing has asked for.
        for (Split &split : definition.schedule().splits()) {
            split.tail = split.split_type == Split::SplitVar ? TailStrategy::GuardWithIf : split.tail;
        }
    }

private:
    bool is_pure_in(const Definition &definition) const {
        return equal(definition.args()[dimension], Variable::make(Int(32), var));
    }

    /** A read's new index. One whose value is not chosen is still loaded, so it goes to the row's first element. */
    Expr from_start(const std::vector<Expr> &args, const std::vector<Expr> &choices) const {
        std::map<std::string, Expr> row;
        for (size_t i = 0; i < args.size(); i++) {
            row[i < func.args().size() ? func.args()[i] : rows.added[i - func.args().size()].name] = args[i];
        }
        Expr index = difference(args[dimension], substitute(row, rows.start));
        if (!choices.empty()) {
            index = select(std::accumulate(choices.begin() + 1, choices.end(), choices.front(), And::make),
                           likely(index), 0);
        }
        return within(index, 0, max(substitute(row, rows.length) - 1, 0));
    }

    /** The Var now counts from the row's start, so each use of it gets the start back. */
    void shift(Definition &definition) const {
        const Expr x = Variable::make(Int(32), var);
        const std::map<std::string, Expr> meanings = {
            {var, is_const_zero(rows.start) ? x : within(x + rows.start, rows.start, rows.last)}, {position, x}};
        definition.predicate() = substitute(meanings, definition.predicate());
        for (Expr &value : definition.values()) {
            value = substitute(meanings, value);
        }
        for (size_t i = 0; i < definition.args().size(); i++) {
            definition.args()[i] = i == dimension ? x : substitute(meanings, definition.args()[i]);
        }
    }

    Function &func;
    const size_t dimension;
    const Rows &rows;
    const std::string var;
    /** Stands for the Var in an update's reads of itself, which shift must leave alone. */
    const std::string position = fresh_name("position");
};

/** Null if the schedule has set its extent, or if its producer is a launch of its own. */
StorageDim *storage_to_size(Function &func, const std::string &var) {
    std::vector<StorageDim> &dims = func.schedule().storage_dims();
    const auto dim = std::find_if(dims.begin(), dims.end(), [&](const StorageDim &each) { return each.var == var; });
    return dim->bound.defined() || has_own_loop(func, ForType::GPUBlock) ? nullptr : &*dim;
}

Expr estimate_of(const Function &func, const std::string &var) {
    for (const Bound &estimate : func.schedule().estimates()) {
        if (estimate.var == var) {
            return estimate.extent;
        }
    }
    return {};
}

}  // namespace

void rewrite_as_rows(Function &func, size_t dimension, const Rows &rows, bool is_sized,
                     const std::vector<Reader> &readers, Motions &motions, Raggedness &result) {
    const Axis axis{func.name(), func.args()[dimension]};
    const RowRewriter rewriter(func, dimension, rows);
    for (size_t index = 0; index < readers.size(); index++) {
        rewriter.rewrite_reader(readers[index], index, motions);
    }
    if (!rows.added.empty()) {
        rewriter.add_coordinates();
    }
    StorageDim *storage = is_sized ? storage_to_size(func, axis.var) : nullptr;
    for (StageDefinition &stage : definitions_of(func)) {
        const bool is_marked = storage != nullptr && stage.stage == 0;
        for (Expr &value : stage.definition.values()) {
            // Halide would drop the stage, and the marker with it.
            value = is_marked && is_undef(value) ? make_zero(value.type()) : value;
        }
        rewriter.rewrite_own(stage.definition, is_marked ? mark_length(axis, rows.length) : mark_limit(rows.length));
    }
    if (storage != nullptr) {
        storage->bound = marked_extent(axis);
        result.sized[axis.var] = estimate_of(func, axis.var);
    }
    result.is_shortened = true;
    result.has_long_rows = result.has_long_rows || is_sized;
}

}  // namespace spillway::lowering
