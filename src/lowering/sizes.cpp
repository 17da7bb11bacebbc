#include "lowering/sizes.h"

#include "lowering/maximum.h"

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

/** Adds the elements that the stores, or the loads, reach. False if one has no bound. */
bool include_touched(Demand &demand, const Allocation &allocation, bool stores, const Scratch &scratch) {
    for (const Access &access : allocation.accesses) {
        if (access.is_store != stores) {
            continue;
        }
        const Context &context = access.index.context;
        const Expr last = bound_without_scratch({largest_lane(without_vector_lets(access.index)), context}, scratch);
        if (!last.defined()) {
            return false;
        }
        demand.include(maximize({last + 1, context}, allocation.func));
    }
    return true;
}

std::optional<Demand> declared_demand(const Allocation &allocation, const Scratch &scratch) {
    const Expr value = allocation.declared.value.defined() ? bound_without_scratch(allocation.declared, scratch) : Expr();
    if (!value.defined() || contains<Call>(value, [](const Call *op) { return op->is_intrinsic(Call::signed_integer_overflow); })) {
        return std::nullopt;
    }
    Demand demand;
    demand.include(maximize({value, allocation.declared.context}));
    return demand;
}

/** Halide has already replaced a thread's size by a bound over all threads, which can be far too
 * large. The indices that the thread touches still tell the truth. */
std::optional<Demand> touched_demand(const Allocation &allocation, const Expr &declared, const Scratch &scratch) {
    Demand demand;
    if (!include_touched(demand, allocation, true, scratch) ||
        (declared.defined() && can_prove(declared <= demand.at_least || is_close(declared, demand.at_least))) ||
        !include_touched(demand, allocation, false, scratch)) {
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
    return !can_prove(demand.bound <= static_cast<int>(negligible_bytes / type.bytes())) &&
           !can_prove(is_close(demand.bound, demand.at_least));
}

}  // namespace

Expr is_close(const Expr &bound, const Expr &reached) {
    return bound - reached <= reached / 4;
}

Size size_of(const Allocation &allocation, const Scratch &scratch, const Context &host) {
    std::optional<Demand> demand = declared_demand(allocation, scratch);
    if (allocation.level == Level::Thread) {
        if (auto touched = touched_demand(allocation, demand ? demand->bound : Expr(), scratch)) {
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

}  // namespace spillway::lowering
