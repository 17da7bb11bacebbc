#include "lowering/size/sizes.h"

#include "lowering/size/maximum.h"

namespace spillway::lowering {
namespace {

/** Below this a slice's alignment costs as much as a loose bound can. */
constexpr int64_t negligible_bytes = 64;

/** The maximum over several probes. */
struct Demand {
    Expr bound = 0;  // undefined if some probe has none
    Expr at_least = 0;
    std::vector<Probe> probes;

    void include(const Maximum &maximum) {
        bound = bound.defined() && maximum.bound.defined() ? simplify(max(bound, maximum.bound)) : Expr();
        const Expr reached = maximum.remainder ? sample(*maximum.remainder) : maximum.bound;
        if (reached.defined()) {
            at_least = simplify(max(at_least, reached));
        }
        if (maximum.remainder) {
            probes.push_back(*maximum.remainder);
        }
    }
};

Expr largest_lane(const Expr &index) {
    if (index.type().is_scalar()) {
        return index;
    }
    if (const auto *ramp = index.as<Ramp>(); ramp != nullptr && ramp->base.type().is_scalar()) {
        return ramp->base + max(ramp->stride * (ramp->lanes - 1), 0);
    }
    Expr largest = extract_lane(index, 0);
    for (int lane = 1; lane < index.type().lanes(); lane++) {
        largest = max(largest, extract_lane(index, lane));
    }
    return largest;
}

/** The access's index, with the vectors that it names written out so that it can be split into lanes. */
Expr without_vector_lets(const Probe &index) {
    Expr value = index.value;
    for (const Enclosure *at = index.context.get(); at != nullptr; at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Let && at->value.type().is_vector() && expr_uses_var(value, at->name)) {
            value = substitute(at->name, at->value, value);
        }
    }
    return value;
}

/** What encloses one realization of the Func. The loops inside it only sweep that realization. */
const Enclosure *realization_of(const Allocation &allocation, const Context &access) {
    const Enclosure *at = access.get();
    while (at != nullptr && !is_gpu(at->for_type) &&
           (allocation.mark.slides || at->kind != Enclosure::Kind::Stage || at->name != allocation.func)) {
        at = at->outer.get();
    }
    return at;
}

/** Whether Halide hoisted the allocation out of some loop, and so replaced its size by a bound. */
bool was_hoisted(const Allocation &allocation) {
    if (allocation.level != Level::Block || allocation.accesses.empty()) {
        return allocation.level == Level::Thread;
    }
    for (const Enclosure *at = realization_of(allocation, allocation.accesses.front().index.context); at != nullptr;
         at = at->outer.get()) {
        if (at->kind == Enclosure::Kind::Loop && !is_gpu(at->for_type)) {
            return true;
        }
    }
    return false;
}

/** Simplifying the maximum of many long indices takes minutes. */
bool is_unwieldy(const Expr &e) {
    constexpr int most_choices = 400;
    int choices = 0;
    for_each_node<Min>(e, [&](const Min *) { choices++; });
    for_each_node<Max>(e, [&](const Max *) { choices++; });
    return choices > most_choices;
}

/** Adds the elements that the stores, or the loads, reach. False if one defies analysis, unless that
 * is the `last_resort`, when what is intricate is left to be measured. */
bool include_touched(Demand &demand, const Allocation &allocation, bool stores, const Scratch &scratch,
                     bool last_resort) {
    for (const Access &access : allocation.accesses) {
        if (access.is_store != stores) {
            continue;
        }
        const Context &context = access.index.context;
        const Expr last = bound_without_scratch({largest_lane(without_vector_lets(access.index)), context}, scratch);
        if (!last.defined()) {
            return false;
        }
        const Maximum maximum =
            maximize({last + 1, context}, realization_of(allocation, context), Needs::RemainderOrBound);
        Demand more = demand;
        if (!maximum.is_costly) {
            more.include(maximum);
        }
        if (!maximum.is_costly && !is_unwieldy(more.at_least)) {
            demand = more;
        } else if (last_resort) {
            demand.bound = Expr();
            demand.probes.push_back(maximum.remainder.value_or(Probe{maximum.bound, nullptr}));
        } else {
            return false;
        }
    }
    return true;
}

std::optional<Demand> declared_demand(const Allocation &allocation, const Scratch &scratch) {
    const Expr value =
        allocation.declared.value.defined() ? bound_without_scratch(allocation.declared, scratch) : Expr();
    if (!value.defined() || has_overflow(value)) {
        return std::nullopt;
    }
    Demand demand;
    demand.include(maximize_volume({value, allocation.declared.context}));
    return demand;
}

bool is_negligible(const Expr &bound, Type type) {
    return bound.defined() && can_prove(bound <= static_cast<int>(negligible_bytes / type.bytes()));
}

/** The usual reason why a bound is not provably reached is an image smaller than one tile. A large
 * constant, though, may be a clamp that only the estimates happen to reach. */
bool is_reached(const Expr &bound, const Expr &reached, Estimator &estimator) {
    constexpr int largest_tile = 256;
    const bool may_be_a_clamp = can_prove(bound > largest_tile);
    return can_prove(is_close(bound, reached)) ||
           (!may_be_a_clamp && estimator.evaluate(is_close(bound, reached)) == 1);
}

/** The bound of a hoisted allocation can be far too large. The indices that are touched still tell the truth. */
std::optional<Demand> touched_demand(const Allocation &allocation, const Expr &declared, const Scratch &scratch,
                                     Estimator &estimator) {
    Demand demand;
    if (is_negligible(declared, allocation.type) ||
        !include_touched(demand, allocation, true, scratch, !declared.defined()) ||
        (declared.defined() && is_reached(declared, demand.at_least, estimator)) ||
        !include_touched(demand, allocation, false, scratch, !declared.defined())) {
        return std::nullopt;
    }
    if (declared.defined()) {
        demand.bound = demand.bound.defined() ? simplify(min(demand.bound, declared)) : declared;
    }
    return demand;
}

bool needs_measuring(const Demand &demand, Type type) {
    if (demand.probes.empty() || !demand.bound.defined()) {
        return !demand.probes.empty();
    }
    return !is_negligible(demand.bound, type) && !can_prove(is_close(demand.bound, demand.at_least));
}

Size size_of(const Allocation &allocation, const Scratch &scratch, const Context &host, Estimator &estimator) {
    std::optional<Demand> demand = declared_demand(allocation, scratch);
    // A ragged Func's indices would only have its lengths measured again.
    if (!demand ||
        (was_hoisted(allocation) && !allocation.mark.is_size_scheduled && !allocation.mark.ragged.is_shortened)) {
        if (auto touched = touched_demand(allocation, demand ? demand->bound : Expr(), scratch, estimator)) {
            demand = std::move(touched);
        }
    }
    if (!demand) {
        refuse("the size of Func " + allocation.func + " has no bound below 2^31 elements. Clamp the coordinates " +
               "that it is called with, or compute it at an inner loop.");
    }
    Size size;
    size.bound = demand->bound.defined() ? widen(demand->bound, host) : Expr();
    size.at_least = widen(demand->at_least, host);
    if (needs_measuring(*demand, allocation.type)) {
        size.count = Variable::make(Int(64), fresh_name("count"));
        for (const Probe &probe : demand->probes) {
            size.probes.push_back({widen(probe.value, host), probe.context});
        }
    } else {
        size.count = size.bound;
    }
    return size;
}

}  // namespace

Expr is_close(const Expr &bound, const Expr &reached) {
    return bound - reached <= reached / 4;
}

Stmt with_exact_bounds(const Stmt &body) {
    class WidenBounds : public IRMutator {
        using IRMutator::visit;

        Stmt visit(const LetStmt *op) override {
            const bool may_wrap = op->name.find("_realized") != std::string::npos && op->value.type() == Int(32) &&
                                  contains<Load>(op->value);
            return may_wrap ? LetStmt::make(op->name, int32(widen(simplify(op->value), nullptr)), mutate(op->body))
                            : IRMutator::visit(op);
        }
    };
    return WidenBounds().mutate(body);
}

void find_sizes(std::vector<Allocation> &allocations, const Scratch &scratch, const Context &host) {
    Estimator estimator(host);
    for (Allocation &allocation : allocations) {
        if (!allocation.func.empty()) {
            allocation.size = size_of(allocation, scratch, host, estimator);
        }
    }
}

}  // namespace spillway::lowering
