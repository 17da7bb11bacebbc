#include "lowering/ragged/lengths.h"

#include <algorithm>

#include "lowering/ragged/markers.h"
#include "lowering/ragged/ragged.h"
#include "lowering/size/maximum.h"

namespace spillway::lowering {
namespace {

using Kind = Enclosure::Kind;
using Replacements = std::map<std::string, Expr>;

/** A sizing kernel and its wait cost more than so much memory for each owner does. */
constexpr int64_t unmeasured_bytes = 512;

std::string func_of(const std::string &name) {
    return name.substr(0, name.find('.'));
}

/** The probe with no markers, and without the guards that would have it sweep loops that its value does not follow. */
Probe by_itself(const Probe &probe) {
    std::vector<Enclosure> outermost_first;
    for (const Enclosure *at = probe.context.get(); at != nullptr; at = at->outer.get()) {
        outermost_first.push_back(*at);
    }
    std::reverse(outermost_first.begin(), outermost_first.end());

    std::map<std::string, std::set<std::string>> follows;
    const auto loops_of = [&](const Expr &e) {
        std::set<std::string> loops;
        for_each_node<Variable>(
            e, [&](const Variable *op) { loops.insert(follows[op->name].begin(), follows[op->name].end()); });
        return loops;
    };
    for (Enclosure &at : outermost_first) {
        at.value = without_limit_markers(at.value);
        at.extent = without_limit_markers(at.extent);
        if (at.kind == Kind::Let || at.kind == Kind::Loop) {
            follows[at.name] = loops_of(at.kind == Kind::Let ? at.value : at.value + at.extent);
        }
        if (at.kind == Kind::Loop) {
            follows[at.name].insert(at.name);
        }
    }
    const Expr value = without_limit_markers(probe.value);
    std::set<std::string> needed = loops_of(value);
    const auto is_needed = [&](const Enclosure &guard) {
        const std::set<std::string> loops = loops_of(guard.value);
        return loops.empty() || std::any_of(loops.begin(), loops.end(),
                                            [&](const std::string &loop) { return needed.count(loop) != 0; });
    };
    for (size_t known = SIZE_MAX; known != needed.size();) {
        known = needed.size();
        for (const Enclosure &at : outermost_first) {
            if (at.kind == Kind::Guard && is_needed(at)) {
                needed.merge(loops_of(at.value));
            }
        }
    }
    Context context;
    for (Enclosure &at : outermost_first) {
        if (at.kind != Kind::Guard || is_needed(at)) {
            at.outer = context;
            context = std::make_shared<Enclosure>(at);
        }
    }
    return {value, context};
}

/** What a launch holds of one ragged Func. */
struct Sighting {
    std::map<std::string, std::vector<Probe>> lengths;  // by axis
    std::vector<std::pair<const Allocate *, Probe>> allocations;
    bool is_measurable = true;
    bool is_in_threads = false;
};

class Survey : public ContextMutator {
public:
    Survey(const Marks &all, const Scratch &written) : ContextMutator(written), marks(all) {}

    std::map<std::string, Sighting> funcs;
    bool has_markers = false;

private:
    using ContextMutator::visit;

    Expr visit(const Call *op) override {
        has_markers = has_markers || is_limit_marker(op);
        if (is_limit_marker(op) && !marked_axis(op).empty()) {
            Sighting &func = funcs[func_of(marked_axis(op))];
            const Probe probe = by_itself({Expr(op) - op->args[1], context});
            if (op->type.is_scalar() && bound_without_scratch(probe, scratch).same_as(probe.value)) {
                func.lengths[marked_axis(op)].push_back({int64(probe.value), probe.context});
            } else {
                func.is_measurable = false;
            }
        }
        return ContextMutator::visit(op);
    }

    Stmt visit(const For *op) override {
        const ScopedValue<bool> scoped(in_threads,
                                       is_gpu(op->for_type) ? op->for_type != ForType::GPUBlock : in_threads);
        return ContextMutator::visit(op);
    }

    Stmt visit(const Allocate *op) override {
        if (const Marks::value_type *mark = find_mark(marks, op);
            mark != nullptr && !mark->second.ragged.sized.empty()) {
            Expr count = 1;
            for (const Expr &extent : op->extents) {
                count = count * extent;
            }
            funcs[mark->first].allocations.emplace_back(op, Probe{with_lets(count, context), context});
            funcs[mark->first].is_in_threads = in_threads;
        }
        return ContextMutator::visit(op);
    }

    const Marks &marks;
    bool in_threads = false;
};

class SetExtents : public IRMutator {
public:
    std::map<const Allocate *, Expr> counts;

private:
    using IRMutator::visit;

    Stmt visit(const Allocate *op) override {
        const auto count = counts.find(op);
        return count == counts.end()
                   ? IRMutator::visit(op)
                   : Allocate::make(op->name, op->type, op->memory_type, {count->second}, op->condition,
                                    mutate(op->body), op->new_expr, op->free_function, op->padding);
    }
};

Replacements as_inferred(const std::string &func, const Raggedness &ragged) {
    Replacements values;
    for (const auto &[var, estimate] : ragged.sized) {
        values[longest_variable({func, var})] = 0;
        values[inferred_variable({func, var})] = 1;
    }
    return values;
}

class Resolution {
public:
    Resolution(const Context &around, const Scratch &written, Lengths &result)
        : host(around), scratch(written), lengths(result) {}

    /** False if the Func is to keep the size that Halide inferred, as it does up to a constant `fixed_bytes`. */
    bool size_by_rows(const std::string &func, const Raggedness &ragged, const Sighting &sighting,
                      int64_t fixed_bytes) {
        std::vector<Length> measured;
        Replacements by_rows;
        for (const auto &[var, estimate] : ragged.sized) {
            const auto probes = sighting.lengths.find(RaggedAxis{func, var}.name());
            if (probes == sighting.lengths.end()) {
                return false;
            }
            const Expr longest = Variable::make(Int(64), fresh_name("longest"));
            measured.push_back({func, {longest, int64(INT32_MAX), int64(1), probes->second}, estimate});
            by_rows[longest_variable({func, var})] = max(int32(longest), 1);
            by_rows[inferred_variable({func, var})] = 0;
        }
        std::vector<std::pair<Expr, Expr>> counts;  // as inferred, and by rows
        Expr is_large = const_false();
        Expr is_shorter = const_true();
        for (const auto &[allocation, declared] : sighting.allocations) {
            const Expr inferred = largest(declared, as_inferred(func, ragged));
            const Expr shortened = largest(declared, by_rows);
            if (!inferred.defined() || !shortened.defined()) {
                return false;
            }
            counts.emplace_back(inferred, shortened);
            const int64_t small = is_const(inferred) ? std::max(fixed_bytes, unmeasured_bytes) : unmeasured_bytes;
            is_large = is_large || inferred > int64(small / allocation->type.bytes());
            is_shorter = is_shorter && shortened < inferred;
        }
        if (can_prove(!is_large)) {
            return false;
        }
        lengths.are_wanted = simplify(lengths.are_wanted || is_large);
        const Expr is_by_rows = lengths.lets.bind("is_by_rows", is_shorter);
        for (const auto &[name, value] : as_inferred(func, ragged)) {
            values[name] = lengths.lets.bind("extent", select(is_by_rows, by_rows.at(name), value));
        }
        for (size_t i = 0; i < counts.size(); i++) {
            const auto &[inferred, shortened] = counts[i];
            const Expr count = lengths.lets.bind("count", select(is_by_rows, shortened, inferred));
            extents.counts[sighting.allocations[i].first] = is_const(inferred) ? min(count, inferred) : count;
        }
        lengths.to_measure.insert(lengths.to_measure.end(), measured.begin(), measured.end());
        return true;
    }

    Replacements values;
    SetExtents extents;

private:
    /** Over the whole launch, for the host. Undefined if there is no bound. */
    Expr largest(const Probe &declared, const Replacements &unknowns) const {
        const Expr count =
            bound_without_scratch({simplify(substitute(unknowns, declared.value)), declared.context}, scratch);
        const Expr bound = count.defined() ? maximize_volume({count, declared.context}).bound : Expr();
        return bound.defined() && !has_overflow(bound) ? simplify(widen(bound, host)) : Expr();
    }

    const Context &host;
    const Scratch &scratch;
    Lengths &lengths;
};

class FindStrays : public IRVisitor {
public:
    std::set<std::string> strays;

private:
    using IRVisitor::visit;

    void visit(const Allocate *op) override {
        const ScopedBinding<> binding(allocated, func_of(op->name));
        IRVisitor::visit(op);
    }

    void visit(const Call *op) override {
        if (is_limit_marker(op) && !allocated.contains(func_of(marked_axis(op)))) {
            strays.insert(func_of(marked_axis(op)));
        }
        IRVisitor::visit(op);
    }

    Scope<> allocated;
};

}  // namespace

Context Lengths::estimated(Context host) const {
    for (const Length &length : to_measure) {
        const Expr value = length.estimate.defined() ? int64(length.estimate) : length.size.bound;
        host = with_let(host, length.size.count.as<Variable>()->name, value);
    }
    for (const auto &[name, value] : lets.lets()) {
        host = with_let(host, name, value);
    }
    return host;
}

std::set<std::string> funcs_with_stray_lengths(const Stmt &pipeline) {
    FindStrays finder;
    pipeline.accept(&finder);
    return finder.strays;
}

Stmt resolve_lengths(const For *launch, const Context &host, const Marks &marks,
                     const std::set<std::string> &unmeasured, int64_t private_bytes, Lengths &lengths) {
    if (std::none_of(marks.begin(), marks.end(), [](const auto &mark) { return mark.second.ragged.is_shortened; })) {
        return launch;
    }
    const Scratch scratch = scratch_of(launch);
    Survey survey(marks, scratch);
    survey.mutate(Stmt(launch));
    Resolution resolution(host, scratch, lengths);
    for (const auto &[func, sighting] : survey.funcs) {
        const Mark &mark = marks.at(func);
        const bool may_measure = sighting.is_measurable && !mark.is_size_forgotten && unmeasured.count(func) == 0;
        const int64_t fixed_bytes =
            sighting.is_in_threads && mark.requested == Halide::MemoryType::Auto ? private_bytes : 0;
        if (!sighting.allocations.empty() &&
            !(may_measure && resolution.size_by_rows(func, mark.ragged, sighting, fixed_bytes))) {
            resolution.values.merge(as_inferred(func, mark.ragged));
        }
    }
    const Stmt sized = substitute(resolution.values, resolution.extents.mutate(Stmt(launch)));
    return survey.has_markers ? without_limit_markers(trim_loops(sized)) : sized;
}

Stmt resolve_other_lengths(const Stmt &pipeline, const Marks &marks) {
    Replacements values;
    for (const auto &[func, mark] : marks) {
        values.merge(as_inferred(func, mark.ragged));
    }
    return without_limit_markers(substitute(values, pipeline));
}

}  // namespace spillway::lowering
