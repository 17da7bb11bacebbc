#include "lowering/ragged/reach.h"

namespace spillway::lowering {
namespace {

/** The reader's bounds on the variables of the index. */
std::vector<Bound> bounds_on_index(const Reach &reach) {
    const std::vector<Bound> &all = reach.reader->func.schedule().bounds();
    std::vector<Bound> found;
    std::copy_if(all.begin(), all.end(), std::back_inserter(found), [&](const Bound &bound) {
        return bound.min.defined() && bound.extent.defined() && expr_uses_var(reach.index, bound.var);
    });
    return found;
}

/** A tail may go past a bound, though nothing uses what it computes there. */
bool has_tail_past(const Reach &reach, const Bound &bound) {
    return !descent_of(bound.var, reach.reader->stage.definition.schedule()).is_exact;
}

}  // namespace

bool is_swept(const Variable *variable) {
    return is_coordinate(variable) && !starts_with(variable->name, own_prefix);
}

Facts facts_at(const Reach &reach, Symbols &symbols, bool ignores_harm) {
    const bool only_where_used = ignores_harm || !reach.read->is_observed;
    Facts facts(symbols);
    for (const ReductionVariable &rvar : reach.reader->stage.definition.schedule().rvars()) {
        facts.assume_range(rvar.var, rvar.min, rvar.extent);
    }
    for (const Bound &bound : bounds_on_index(reach)) {
        if (only_where_used || !has_tail_past(reach, bound)) {
            facts.assume_range(bound.var, bound.min, bound.extent);
        }
    }
    for (const Expr &guard : reach.guards) {
        facts.assume(guard);
    }
    for (const Expr &choice : only_where_used ? reach.choices : std::vector<Expr>()) {
        facts.assume(choice);
    }
    return facts;
}

bool may_pass_a_bound(const Reach &reach) {
    const std::vector<Bound> bounds = bounds_on_index(reach);
    return !reach.read->is_observed &&
           std::any_of(bounds.begin(), bounds.end(), [&](const Bound &bound) { return has_tail_past(reach, bound); });
}

bool is_ragged(const Span &span, const Symbols &symbols) {
    return span.end.defined() &&
           !symbols.loads_behind(span.start.defined() ? simplify(span.end - span.start) : span.end).empty();
}

}  // namespace spillway::lowering
