#include "lowering/ragged/rewrite.h"

#include "lowering/ragged/markers.h"

namespace spillway::lowering {
namespace {

void add_coordinates(Function &func, const std::vector<std::string> &added) {
    std::vector<std::string> args = func.args();
    for (const std::string &name : added) {
        args.push_back(name);
        func.schedule().storage_dims().push_back({name, Expr(), Expr(), Expr(), true});
        for (StageDefinition &stage : definitions_of(func)) {
            stage.definition.args().push_back(Variable::make(Int(32), name));
            std::vector<Dim> &dims = stage.definition.schedule().dims();
            dims.insert(dims.end() - 1, {name, ForType::Serial, DeviceAPI::None, DimType::PureVar, Partition::Auto});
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

/** Stands in for an element that is not there. It may still index a table, which Halide has sized for `values`. */
Expr any_of(Type type, const Interval &values) {
    const Expr zero = make_zero(type);
    const Expr nearest = simplify(Interval::make_max(values.min, Interval::make_min(values.max, zero)));
    return has_overflow(nearest) ? zero : nearest;
}

class RowRewriter {
public:
    RowRewriter(const Function &ragged, size_t along, const Rows &found, bool sized, const RewriteContext &pipeline)
        : func(ragged), dimension(along), rows(found), is_sized(sized),
          context(pipeline), axis{func.name(), func.args()[along]}, realized(axis, context.output),
          first(rows.start.defined() ? clamp_limit(rows.start, realized.min, realized.end) : realized.min) {}

    const Expr &stored_extent() const {
        return realized.stored_extent;
    }

    void rewrite_reader(const Reader &reader, const std::vector<RowAccess> &accesses) const {
        // Halide recognizes an atomic update by a read that has the same index as the write.
        std::map<Expr, int, IRGraphDeepCompare> ids;
        if (reader.func.same_as(func)) {
            std::vector<Expr> written = reader.stage.definition.args();
            written.resize(reader.reads.front().args.size());
            ids.emplace(
                substitute_in_all_lets(Call::make(func.output_types().front(), func.name(), written, Call::Halide)), 0);
        }
        auto access = accesses.begin();
        rewrite_reads(reader.stage.definition, func.name(), [&](const Call *call) {
            const int next_id = static_cast<int>(ids.size());
            return rewrite_read(reader, call, *access++, ids.emplace(call, next_id).first->second);
        });
    }

    void rewrite_own(StageDefinition &stage) const {
        const auto copy = [&](const Expr &e) { return copy_in(func, stage, e); };
        Definition &definition = stage.definition;
        const bool is_measured = is_sized && stage.stage == 0;
        for (Expr &value : definition.values()) {
            // Halide would drop the stage, and the marker with it.
            value = is_measured && is_undef(value) ? make_zero(value.type()) : value;
        }
        Expr &written = definition.args()[dimension];
        const Expr end = copy(rows.end);
        const Expr place = copy(substitute_in_all_lets(written));
        Expr is_within = place < (is_measured ? mark_row_end(axis, end, copy(first), realized.end)
                                              : mark_limit(end, copy(first), realized.end));
        if (rows.start.defined()) {
            is_within = mark_limit(copy(rows.start), realized.min, realized.end) <= place && is_within;
        }
        const std::vector<Dim> &dims = definition.schedule().dims();
        if (std::any_of(dims.begin(), dims.end(), [](const Dim &dim) { return dim.for_type == ForType::Vectorized; })) {
            is_within = likely(is_within);
        }
        definition.predicate() = definition.predicate() && is_within;
        written = is_moved() ? written + mark_offset(copy(offset()), 0) : written;
    }

private:
    Expr copy_in(const Function &owner, const StageDefinition &stage, const Expr &e) const {
        return within_region(e, owner.name() + ".s" + std::to_string(stage.stage), context.output);
    }

    Expr rewrite_read(const Reader &reader, const Call *call, const RowAccess &access, int id) const {
        if (!is_moved() && !access.needs_test && access.added.empty()) {
            return call;
        }
        const auto copy = [&](const Expr &e) { return copy_in(reader.func, reader.stage, e); };
        std::vector<Expr> args = call->args;
        args.insert(args.end(), access.added.begin(), access.added.end());
        std::map<std::string, Expr> row;
        for (size_t i = 0; i < args.size(); i++) {
            row[func.args()[i]] = rows.depend_on(func.args()[i]) ? copy(args[i]) : args[i];
        }
        const Expr index = args[dimension];
        // The offset also keeps Halide from sharing a tested load with another, outside its test.
        if (is_moved() || access.needs_test) {
            args[dimension] = index + mark_offset(substitute(row, offset()), id);
        }
        Expr read = Call::make(call->type, call->name, args, call->call_type, call->func, call->value_index);
        if (!access.needs_test) {
            return read;
        }
        // A row that was not computed was not measured either.
        const Expr end = is_sized ? min(rows.end, int64(first) + int64(realized.stored_extent)) : rows.end;
        Expr stop = substitute(row, clamp_limit(end, first, realized.end));
        // In stock Halide the Func has no such coordinate, so there a tail reads values that were computed.
        for (size_t i = 0; access.overshoots && i < access.added.size(); i++) {
            const Expr is_there = is_computed_at(access.added[i], {func.name(), rows.added[i]}, context.output);
            stop = select(is_there, stop, realized.min);
        }
        return load_if_within(read, copy(index), substitute(row, first), stop,
                              any_of(call->type, context.values_of(call)), id);
    }

    bool is_moved() const {
        return is_sized && rows.start.defined();
    }

    /** Puts the row's first element where Halide has the first of its allocation. */
    Expr offset() const {
        return is_moved() ? realized.min - first : 0;
    }

    const Function &func;
    const size_t dimension;
    const Rows &rows;
    const bool is_sized;
    const RewriteContext &context;
    const RaggedAxis axis;
    const Realized realized;
    const Expr first;
};

}  // namespace

void rewrite_as_rows(Function &func, size_t dimension, const Rows &rows, bool is_sized,
                     const std::vector<Reader> &readers, const RewriteContext &context, Raggedness &result) {
    const std::string var = func.args()[dimension];
    if (!rows.added.empty()) {
        add_coordinates(func, rows.added);
    }
    StorageDim *storage = is_sized ? storage_to_size(func, var) : nullptr;
    const RowRewriter rewriter(func, dimension, rows, storage != nullptr, context);
    for (size_t index = 0; index < readers.size(); index++) {
        rewriter.rewrite_reader(readers[index], rows.accesses[index]);
    }
    for (StageDefinition &stage : definitions_of(func)) {
        rewriter.rewrite_own(stage);
    }
    if (storage != nullptr) {
        storage->bound = rewriter.stored_extent();
        result.sized[var] = estimate_of(func, var);
    }
    result.is_shortened = true;
    result.has_long_rows = result.has_long_rows || is_sized;
}

}  // namespace spillway::lowering
